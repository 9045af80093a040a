"""Checks the settings that hold for every contract of a call."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from numbers import Integral, Real
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from equikern.core.binomial import MAX_STEPS, TREES
from equikern.core.errors import InputError, suggest

DEFAULT_STEPS = 1000
REFINEMENTS = ("smooth", "richardson")
DIVIDEND_MODELS = ("spot", "escrowed")


@dataclass(frozen=True)
class Settings:
    steps: int
    tree: str
    refine: str | None
    escrowed: bool
    dtype: np.dtype
    tolerance: float | None


def check_settings(
    steps: object,
    tree: object,
    refine: object,
    dividend_model: object,
    dtype: DTypeLike,
    tolerance: object = None,
) -> Settings:
    if (
        isinstance(steps, bool)
        or not isinstance(steps, Integral)
        or not 0 < int(steps) <= MAX_STEPS
    ):
        raise InputError(f"steps is {steps!r}", f"Give a whole number from 1 to {MAX_STEPS:,}.")
    tree = _one_of("tree", tree, TREES)
    refinement = None if refine is None else _one_of("refine", refine, REFINEMENTS)
    escrowed = _one_of("dividend_model", dividend_model, DIVIDEND_MODELS) == "escrowed"
    try:
        precision = np.dtype(dtype)
    except (TypeError, ValueError):
        precision = None
    if precision is None or precision not in (np.float64, np.float32):
        raise InputError(f"dtype is {dtype!r}", 'Give "float64" or "float32".')
    checked = None if tolerance is None else check_tolerance(tolerance)
    defaults = {"steps": steps == DEFAULT_STEPS, "tree": tree == "crr", "refine": refine is None}
    if checked and not all(defaults.values()):
        changed = " and ".join(name for name, is_default in defaults.items() if not is_default)
        raise InputError(
            f"a tolerance is given together with {changed}",
            "Leave one out: a tolerance chooses the method and its steps for each option.",
        )
    return Settings(int(steps), tree, refinement, escrowed, precision, checked)


def check_tolerance(tolerance: Any) -> float:
    is_number = isinstance(tolerance, Real) and not isinstance(tolerance, bool)
    if not (is_number and 0 < tolerance < math.inf):
        raise InputError(
            f"tolerance is {tolerance!r}",
            "Give one positive number, in the price's own unit. At a strike of 100, any option "
            "can have 1e-4, and an American one with no cash dividend 1e-7.",
        )
    return float(tolerance)


def _one_of(name: str, value: object, known: Sequence[str]) -> str:
    if not isinstance(value, str) or value not in known:
        raise InputError(f"unknown {name} {value!r}", suggest(str(value), known))
    return str(value)
