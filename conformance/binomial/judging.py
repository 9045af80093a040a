"""Prices rows on the device under test, and says how far off a price may be.

docs/conformance.md derives the tolerances.
"""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

import equikern as ek
from equikern.conformance.binomial.cases import PUT, Row
from equikern.conformance.properties import Target

FLOAT64_TOLERANCE = 1e-10
STANDARD_FLOAT32_TOLERANCE = 2e-6
_FLOAT32_ROUNDING = 2.0**-24
_SETTINGS = ("tree", "refine", "dividend_model")
"""What a batch may have beside its columns."""


def in_each_precision(check: Callable[..., None]) -> Callable[..., None]:
    """Run `check(target, dtype, **case)` in each precision that the device does not decline."""

    def run(target: Target, **case: Any) -> None:
        dtypes = ["float64", "float32"] if target.capabilities.float64 else ["float32"]
        refusals = {}
        for dtype in dtypes:
            try:
                check(target, dtype, **case)
            except ek.Unsupported as refusal:
                refusals[dtype] = refusal
        for dtype, why in refusals.items():
            if len(refusals) == len(dtypes):
                raise why
            target.notes.append(f"{target.device.name} declined some cases in {dtype}: {why}")

    return run


def best_dtype(target: Target) -> str:
    """For a property that would cost too much compiling in each precision."""
    return "float64" if target.capabilities.float64 else "float32"


def columns(rows: Sequence[Row], count: int | None = None) -> dict[str, np.ndarray]:
    """`rows` as arguments of `ek.price`, repeated in turn until there are `count`."""
    return {name: np.resize([row[name] for row in rows], count or len(rows)) for name in PUT}


def price(batch: Row, steps: int, dtype: str, backend: str | None = None) -> np.ndarray:
    """The prices, as float64. The call must leave its inputs as they were."""
    arrays = {name: np.array(column) for name, column in batch.items() if name not in _SETTINGS}
    given: dict[str, Any] = {**batch, **arrays}
    prices = ek.price(**given, steps=steps, dtype=dtype, backend=backend)
    for name, column in arrays.items():
        if column.tobytes() != np.array(batch[name]).tobytes():
            raise AssertionError(f"the input {name} was overwritten")
    return np.asarray(prices, np.float64)


def tolerance(batch: Row, steps: int, dtype: str) -> np.ndarray:
    """How far each price may be from that of the exact tree."""
    spot, strike = batch["spot"], batch["strike"]
    interest, dividends = batch["rate"] * batch["expiry"], batch["dividend_yield"] * batch["expiry"]
    growth = np.exp(-np.minimum(np.minimum(interest, dividends), 0))
    scale = np.maximum(spot, strike) * growth
    if dtype == "float64":
        return np.asarray(FLOAT64_TOLERANCE * scale)
    with np.errstate(all="ignore"):
        distance = np.nan_to_num(np.abs(np.log(spot / strike)), posinf=0)
    roundings = 4 * steps + 8 * (distance + np.abs(interest) + np.abs(dividends))
    return np.asarray((STANDARD_FLOAT32_TOLERANCE + _FLOAT32_ROUNDING * roundings) * scale)


def describe(batch: Row, index: int, steps: int, dtype: str) -> str:
    row = {n: value if n in _SETTINGS else value[index].tolist() for n, value in batch.items()}
    terms = ", ".join(f"{name}={value!r}" for name, value in row.items())
    return f"row {index} of {len(batch['spot'])}: ek.price({terms}, {steps=}, {dtype=})"


def require(
    got: np.ndarray,
    relation: str,
    wanted: np.ndarray,
    slack: np.ndarray | float,
    *,
    what: str,
    context: tuple[Row, int, str],
) -> None:
    """Raise unless `got` is "==" or ">=" `wanted`, give or take `slack`. NaN never passes."""
    with np.errstate(invalid="ignore"):
        miss = np.abs(got - wanted) if relation == "==" else wanted - got
    wrong = np.flatnonzero(~(miss <= slack))
    if wrong.size:
        index, (batch, steps, dtype) = int(wrong[0]), context
        allowed = np.broadcast_to(slack, got.shape)[index]
        raise AssertionError(
            f"got {got[index].item()!r}, and {what} is {wanted[index].item()!r}: off by "
            f"{miss[index]:.1e}, where {allowed:.1e} is allowed\n"
            f"at {describe(batch, index, steps, dtype)}"
        )
