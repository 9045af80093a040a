"""Traces a function of NumPy's elementwise operations into plain data, for a device to compile."""

import functools
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin

_COMPARISONS = ("less", "less_equal", "greater", "greater_equal", "equal", "not_equal")
_LOGIC = ("bitwise_and", "bitwise_or", "invert")


class Operation(NamedTuple):
    name: str
    """That of a NumPy function, or "argument" or "constant"."""
    operands: tuple[int, ...]
    """Earlier operations, by their places."""
    logical: bool
    """Whether its result is a bool. If not, it is a float64."""
    value: float = 0.0
    """A constant, or the place of an argument."""


@dataclass(frozen=True)
class Formula:
    operations: tuple[Operation, ...]
    results: tuple[int, ...]


@functools.cache
def trace(function: Callable[..., Sequence[Any]], logical: tuple[bool, ...]) -> Formula:
    """What `function(numpy, *arguments)` does, given which of its arguments are bools."""
    tape: list[Operation] = []
    arguments = [
        _Symbol(tape, Operation("argument", (), is_bool, place))
        for place, is_bool in enumerate(logical)
    ]
    results = [_symbol(tape, result).place for result in function(np, *arguments)]
    return Formula(tuple(tape), tuple(results))


class _Symbol(NDArrayOperatorsMixin):
    def __init__(self, tape: list[Operation], operation: Operation) -> None:
        self.tape, self.place, self.logical = tape, len(tape), operation.logical
        tape.append(operation)

    def __bool__(self) -> bool:
        raise TypeError("a traced function cannot branch on its arguments")

    def __array_ufunc__(self, ufunc: Any, method: str, *inputs: Any, **options: Any) -> Any:
        if method != "__call__" or options:
            return NotImplemented
        return self._apply(ufunc.__name__, inputs)

    def __array_function__(self, function: Any, types: Any, inputs: Any, options: Any) -> Any:
        if function is np.clip and not options:
            return np.minimum(np.maximum(inputs[0], inputs[1]), inputs[2])
        return self._apply("where", inputs) if function is np.where else NotImplemented

    def _apply(self, name: str, inputs: Sequence[Any]) -> "_Symbol":
        operands = [_symbol(self.tape, each) for each in inputs]
        logical = name in _COMPARISONS + _LOGIC
        logical |= name == "where" and operands[1].logical and operands[2].logical
        return _Symbol(self.tape, Operation(name, tuple(o.place for o in operands), logical))


def _symbol(tape: list[Operation], value: Any) -> _Symbol:
    if isinstance(value, _Symbol):
        return value
    return _Symbol(tape, Operation("constant", (), isinstance(value, bool), float(value)))
