"""Reduces integers in compiled loops, from which equikern makes every statistic of every dtype."""

import functools
from collections.abc import Callable

import numba
import numpy as np

from equikern.plugin import Block, Estimate, ReductionJob

_SECONDS_EACH = 6e-9
_COMPILE_SECONDS = 1.0


class NumbaReducer:
    def estimate(self, job: ReductionJob) -> Estimate:
        warm = _compiled.cache_info().currsize > 0
        return Estimate(2e-4 + job.count * _SECONDS_EACH, 0.0 if warm else _COMPILE_SECONDS)

    def add(self, integers: np.ndarray) -> np.ndarray:
        return _run(_add, integers)

    def find_greatest(self, integers: np.ndarray) -> np.ndarray:
        return _run(_find_greatest, integers)

    def summarise(self, block: Block) -> list[np.ndarray] | None:
        """Optional. It counts in one pass, where equikern would first make an array of flags."""
        values, (name, *others) = block.values, block.statistics
        if name not in ("count_nonzero", "any", "all") or others:
            return None
        if block.mask is not None or block.skipna:
            return None
        # As bits, since Numba has no float16. A float is zero whatever its sign bit is.
        bits = values.view(f"i{values.itemsize}")
        telling = np.iinfo(bits.dtype).max if values.dtype.kind == "f" else -1
        counts = _run(_count_nonzero, bits, telling)
        return [counts == values.shape[1] if name == "all" else counts.astype(block.dtypes[0])]


def _run(loop: Callable[..., None], integers: np.ndarray, *numbers: int) -> np.ndarray:
    results = np.zeros((integers.shape[0], integers.shape[2]), np.int64)
    _compiled(loop, integers.dtype, len(numbers))(integers, results, *numbers)
    return results.reshape(-1)


@functools.cache
def _compiled(loop: Callable[..., None], dtype: np.dtype, numbers: int) -> Callable[..., None]:
    """For any strides, and read-only: left to itself, Numba compiles again for each layout."""
    given = numba.types.Array(numba.from_dtype(dtype), 3, "A", readonly=True)
    return numba.njit((given, numba.int64[:, ::1], *[numba.int64] * numbers), nogil=True)(loop)


def _add(integers: np.ndarray, sums: np.ndarray) -> None:
    for i, j, k in np.ndindex(integers.shape):
        sums[i, k] += integers[i, j, k]


def _find_greatest(integers: np.ndarray, places: np.ndarray) -> None:
    for i, j, k in np.ndindex(integers.shape):
        if integers[i, j, k] > integers[i, places[i, k], k]:
            places[i, k] = j


def _count_nonzero(bits: np.ndarray, counts: np.ndarray, telling: int) -> None:
    for i, j, k in np.ndindex(bits.shape):
        counts[i, k] += bits[i, j, k] & telling != 0
