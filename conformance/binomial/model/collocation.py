"""Solves the free-boundary problem of American puts that have one exercise boundary.

The unknown is the premium over the European put, which obeys Black and Scholes' equation above the
boundary and has no kink at the strike. The region from the boundary up to where the premium
vanishes is mapped to [0, 1], and the premium is a polynomial there, collocated at Chebyshev nodes.
Time advances by backward differences, and Newton's method finds the boundary at which both the
value and its slope meet the payoff. The premium is divided by the gain from exercise, and the
boundary's depth by the standard deviation, so that both vary slowly near expiry.
"""

import functools
import math
from typing import NamedTuple

import numpy as np
from numpy.polynomial import chebyshev

from equikern.conformance.binomial.model.european import european

_HIGHEST_ORDER = 5
_STEPS_PER_ORDER = 2
"""The order rises this slowly from 1, which damps the error of the first state."""
_GRADING = 5
"""The time to expiry is this power of the step's number, because the boundary starts steeply."""
_HEAD_START = 3
"""The first step's number. From a lower one, the times grow too fast for the predictor."""
_DEVIATIONS = 6.5
"""The premium is taken to vanish this far above the region of exercise."""
_DECAYS = 24.0
"""Under an upward drift the premium falls exponentially, and is dropped after this many e-folds."""
_MOST_ITERATIONS = 40
_LONGEST_MOVE = 0.3
"""Newton's method may move the boundary by this many deviations at a time."""
_SETTLED_MOVE = 3e-6
"""After a move this short, the next would be of the order of its square."""


class Scheme(NamedTuple):
    degree: int
    steps: int
    order: int
    """That of the backward differences in time."""


class Puts(NamedTuple):
    """Puts with a strike of 1. Each has a positive rate, or a rate of 0 and a negative yield."""

    expiry: np.ndarray
    rate: np.ndarray
    dividend_yield: np.ndarray
    volatility: np.ndarray


class Premiums(NamedTuple):
    """Each put's premium, as a Chebyshev series between two log spots. NaN marks a failure."""

    boundary: np.ndarray
    top: np.ndarray
    series: np.ndarray

    def at(self, log_spot: np.ndarray) -> np.ndarray:
        """Return the premium and two derivatives, continued smoothly just below the boundary."""
        half = (self.top - self.boundary) / 2
        place = np.clip((log_spot - self.boundary) / half - 1, -1.01, 1)
        terms = [chebyshev.chebder(self.series, order) / half**order for order in range(3)]
        found = np.array([chebyshev.chebval(place, each, tensor=False) for each in terms])
        return np.where(log_spot > self.top, 0.0, found)


@np.errstate(all="ignore")
def solve(puts: Puts, scheme: Scheme) -> Premiums:
    (expiry, rate, dividend_yield, _), (degree, steps, _) = puts, scheme
    start = np.log(np.divide(rate, dividend_yield, np.ones(len(rate)), where=dividend_yield > rate))
    # A state is the scaled premium at each node, and then the boundary's scaled depth.
    history = np.zeros((_HIGHEST_ORDER, len(rate), degree + 2))
    for number in range(_HEAD_START, steps + 1):
        now = puts._replace(expiry=expiry * (number / steps) ** _GRADING)
        if number == _HEAD_START:
            # The first state is the one that would not change. Its error fades as time goes on.
            history[0, :, -1] = _first_depth(now, start)
            history[:] = _settle(now, start, history[0], 0.0, np.zeros_like(history[0]))
            continue
        if np.isnan(history[0]).all():
            break
        order = min(math.ceil((number - _HEAD_START) / _STEPS_PER_ORDER), scheme.order)
        derivative = np.sum([_difference(each) / each for each in range(1, order + 1)], axis=0)
        weights = derivative * number / _GRADING
        guess = -np.tensordot(_difference(order)[1:], history, 1)
        past = np.tensordot(weights[1:], history, 1)
        # An extrapolation of high order overshoots where the boundary turns sharply.
        wild = np.abs(guess[:, -1] - history[0, :, -1]) > _LONGEST_MOVE
        guess[wild] = history[0, wild]
        history[1:], history[0] = history[:-1], _settle(now, start, guess, weights[0], past)
    premium, depth = history[0, :, :-1] * _scale(puts, start)[0][:, None], history[0, :, -1]
    boundary = start - depth * puts.volatility * np.sqrt(expiry)
    return Premiums(boundary, start + _reach(puts)[0], _matrices(degree)[3] @ premium.T)


def _difference(order: int) -> np.ndarray:
    """Return the weights of a backward difference, from the newest state to the oldest."""
    return np.array([(-1.0) ** back * math.comb(order, back) for back in range(_HIGHEST_ORDER + 1)])


def _first_depth(puts: Puts, start: np.ndarray) -> np.ndarray:
    """Guess that the boundary is where the European call is a fifth of the gain from exercise."""
    depths = np.arange(0.6, 12, 0.1)[:, None]
    log_spot = start - depths * puts.volatility * np.sqrt(puts.expiry)
    gain = (puts.rate - puts.dividend_yield * np.exp(log_spot)) * puts.expiry
    return np.asarray(depths[np.argmax(5 * european(1, log_spot, *puts)[0] < gain, axis=0), 0])


def _scale(puts: Puts, start: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the gain from exercise a deviation below the first boundary, and its power of time."""
    stock = puts.dividend_yield * np.exp(start)
    steady, rising = np.abs(puts.rate - stock), np.abs(stock) * puts.volatility * puts.expiry**0.5
    return (steady + rising) * puts.expiry, 1 + rising / (steady + rising) / 2


def _reach(puts: Puts) -> tuple[np.ndarray, np.ndarray]:
    """Return how far the premium reaches above the first boundary, and its rate in log time."""
    variance = puts.volatility**2
    drift = puts.rate - puts.dividend_yield - variance / 2
    spread, carried = _DEVIATIONS * np.sqrt(variance * puts.expiry), np.maximum(-drift, 0)
    damping = 1 + (2 * spread * np.maximum(drift, 0) / (_DECAYS * variance)) ** 2
    carried = carried * puts.expiry
    return spread / damping**0.5 + carried, spread / damping**1.5 / 2 + carried


def _settle(
    puts: Puts, start: np.ndarray, guess: np.ndarray, weight: float, past: np.ndarray
) -> np.ndarray:
    """Solve one step, in which a state's derivative in log time is `weight * state + past`."""
    state, rows = guess.copy(), np.flatnonzero(np.isfinite(guess[:, -1]))
    for iteration in range(_MOST_ITERATIONS):
        if not len(rows):
            break
        some = Puts(*(column[rows] for column in puts))
        jacobian, residual = _linearise(some, start[rows], state[rows], weight, past[rows])
        if not weight and not iteration:
            # There is no premium yet, so the boundary is held while the first one is found.
            jacobian[:, -1], jacobian[:, -1, -1], residual[:, -1] = 0, 1, 0
        move = np.linalg.solve(jacobian, -residual[..., None])[..., 0]
        length = np.abs(move[:, -1:])
        longest = np.minimum(_LONGEST_MOVE, state[rows, -1:] / 2)
        state[rows] += move * longest / np.maximum(length, longest)
        rows = rows[length[:, 0] > _SETTLED_MOVE] if weight or iteration else rows
    state[rows] = np.nan
    return state


def _linearise(
    puts: Puts, start: np.ndarray, state: np.ndarray, weight: float, past: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return the Jacobian and the residuals of one step's equations."""
    time, rate, dividend_yield, volatility = puts
    premium, depth = state[:, :-1], state[:, -1]
    nodes, first, second, _ = _matrices(premium.shape[1] - 1)
    deviation, (reach, rise) = volatility * np.sqrt(time), _reach(puts)
    boundary, width = start - depth * deviation, reach + depth * deviation
    sinking = deviation * ((weight + 0.5) * depth + past[:, -1])
    drift = (rate - dividend_yield) * time - deviation**2 / 2

    # The nodes move with the two ends, which adds to the drift.
    speed = (drift[:, None] + np.outer(rise, nodes) - np.outer(sinking, 1 - nodes)) / width[:, None]
    scale, power = _scale(puts, start)
    diffusion = (deviation / width)[:, None] ** 2 / 2
    decay = (weight + power + rate * time)[:, None]
    slope, curvature = premium @ first.T, premium @ second.T
    jacobian, residual = np.empty((*state.shape, state.shape[1])), np.empty_like(state)
    residual[:, :-1] = diffusion * curvature + speed * slope - decay * premium - past[:, :-1]
    jacobian[:, :-1, :-1] = diffusion[..., None] * second + speed[..., None] * first
    np.einsum("nii->ni", jacobian)[:, :-1] -= decay
    by_depth = 2 * diffusion * curvature + (speed + (weight + 0.5) * (1 - nodes)) * slope
    jacobian[:, :-1, -1] = -by_depth * (deviation / width)[:, None]

    # Parity gives the payoff less the European put, without the loss of digits in that difference.
    forgone = np.exp(boundary) * np.expm1(-dividend_yield * time)
    excess = forgone - european(1, boundary, *puts)
    excess[0] -= np.expm1(-rate * time)
    excess /= scale
    jacobian[:, [0, -2]] = 0
    residual[:, 0], jacobian[:, 0, 0] = premium[:, 0] - excess[0], 1
    jacobian[:, 0, -1] = excess[1] * deviation
    residual[:, -2], jacobian[:, -2, -2] = premium[:, -1], 1
    residual[:, -1], jacobian[:, -1, :-1] = slope[:, 0] - width * excess[1], first[0]
    jacobian[:, -1, -1] = (width * excess[2] - excess[1]) * deviation
    return jacobian, residual


@functools.cache
def _matrices(degree: int) -> tuple[np.ndarray, ...]:
    """Return the nodes, and the maps from values there to two derivatives and to a series."""
    points = chebyshev.chebpts2(degree + 1)
    to_series = np.linalg.inv(chebyshev.chebvander(points, degree))
    first = 2 * chebyshev.chebvander(points, degree - 1) @ chebyshev.chebder(to_series)
    return (points + 1) / 2, first, first @ first, to_series
