"""Sweeps rows of values back, in place, in compiled loops."""

import math

import numba
import numpy as np


@numba.njit(nogil=True)
def sweep_rows(
    first: int, stride: int, steps: np.ndarray, values: np.ndarray, terms: np.ndarray
) -> None:
    for i in range(first, len(values), stride):
        _sweep(steps[i], values[i], terms[i])


@numba.njit(nogil=True)
def _sweep(steps: int, row: np.ndarray, terms: np.ndarray) -> None:
    log_spot, drift, spread, p, rate, sign, strike, cash, growth = terms
    width, ratio = len(row), math.exp(2 * spread)
    spots, children = np.empty(width), np.empty(width + 1)
    for j in range(width):
        spots[j] = math.exp(log_spot + 2 * j * spread)
    up, down = math.exp(-rate) * p, math.exp(-rate) * (1 - p)

    for back in range(1, steps + 1):
        odd = back % 2
        for j in range(width):
            children[j + odd] = row[j]
        if odd:
            children[0] = row[0] + (row[0] - row[1]) / ratio
        else:
            children[-1] = row[-1] + (row[-1] - row[-2]) * ratio
        factor = sign * math.exp(-back * drift - odd * spread)
        fixed = sign * (cash * math.exp(-back * growth) - strike)
        for j in range(width):
            row[j] = max(down * children[j] + up * children[j + 1], factor * spots[j] + fixed)
