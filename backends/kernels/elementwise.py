"""Runs a function of elementwise operations as one kernel, leaving its results on the device."""

import functools
import math
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from equikern.backends.kernels.device import Buffer, Program
from equikern.backends.kernels.launch import Launcher
from equikern.core.formulas import Operation, trace

_Function = Callable[..., Sequence[Any]]

_FLOAT64, _BOOL = np.dtype(np.float64), np.dtype(bool)
_C_TYPES = {_FLOAT64: "double", np.dtype(np.float32): "float", _BOOL: "uchar"}


def apply(launcher: Launcher, function: _Function, arguments: Sequence[Any]) -> list[Buffer]:
    """`function(xp, *arguments)`, in float64. Each is a float, or has one entry or one an item."""
    device = launcher.device
    given = [np.float64(a) if isinstance(a, float) else device.upload(a) for a in arguments]
    kinds = tuple(None if isinstance(each, float) else each.dtype for each in given)
    program, dtypes = compile_formula(function, kinds)
    count = max(each.size for each in given)
    varying = np.uint64(sum((each.size > 1) << place for place, each in enumerate(given)))
    results = [device.empty(count, dtype) for dtype in dtypes]
    kernel = device.kernel(program, "apply_formula")
    launcher.launch(kernel, launcher.groups_for(count), *given, *results, varying, count)
    return results


@functools.cache
def compile_formula(
    function: _Function, kinds: tuple[np.dtype | None, ...]
) -> tuple[Program, list[np.dtype]]:
    """The program for arguments of these types (None for a float), and the results' types."""
    formula = trace(function, tuple(kind is not None and kind == _BOOL for kind in kinds))
    dtypes = [_BOOL if formula.operations[r].logical else _FLOAT64 for r in formula.results]
    arguments = [
        f"double in{place}" if kind is None else f"GLOBAL const {_C_TYPES[kind]} *in{place}"
        for place, kind in enumerate(kinds)
    ]
    arguments += [f"GLOBAL {_C_TYPES[dtype]} *out{place}" for place, dtype in enumerate(dtypes)]
    statements = [
        f"{'int' if operation.logical else 'double'} v{place} = {_in_c(operation, kinds)};"
        f" (void)v{place};"
        for place, operation in enumerate(formula.operations)
    ]
    statements += [f"out{place}[item] = v{value};" for place, value in enumerate(formula.results)]
    macros = (("ARGUMENTS", ", ".join(arguments)), ("STATEMENTS", " ".join(statements)))
    return Program((Path(__file__).with_suffix(".cl"),), _FLOAT64, macros=macros), dtypes


def _in_c(operation: Operation, kinds: Sequence[np.dtype | None]) -> str:
    name, operands, _, value = operation
    if name == "argument":
        place = int(value)
        return f"in{place}" if kinds[place] is None else f"ENTRY(in{place}, {place})"
    if name == "constant":
        return "NOT_A_NUMBER" if math.isnan(value) else repr(value).replace("inf", "INFINITY")
    return f"np_{name}({', '.join(f'v{operand}' for operand in operands)})"
