"""The interface of the binomial workload: the least that a device must do to price options.

A device sees no tree formulas, no dates and no bad input. A plain option reaches it as a put with
strike 1 on a recombining lattice, which describes any tree with constant moves. Any other option
reaches it as rows of values, to be rolled back from one dividend or exercise date to the next.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import ClassVar, Literal, NamedTuple, Protocol, runtime_checkable

import numpy as np

from equikern.core.devices import Array
from equikern.core.jobs import Job

MAX_STEPS = 100_000

MIN_SPREAD = 1e-30
"""The spread that replaces a volatility of zero. It is still a normal float32."""
MAX_SPREAD = 4000.0
"""One step down from any finite spot reaches zero, so a larger spread changes nothing."""
MAX_LOG_MONEYNESS = 1e9
"""The log moneyness that replaces a spot or strike of zero. No lattice can travel this far."""
EXERCISE_ULPS = 2
"""An American price this close to the exercise value, in ulps of the strike, is that value."""

TREES = ("crr", "crr-log", "jarrow-rudd", "trigeorgis", "tian", "leisen-reimer", "joshi")
GREEKS_TREE = "crr-wide"
"""The Greeks' tree: crr with the growth added to its spread in quadrature, so it never fails."""

ROW_MULTIPLE = 16
"""The width of every row of `Stretches` is a multiple of this."""
GRID_LIMITS = {np.dtype(np.float64): (10.0, 20.0), np.dtype(np.float32): (4.0, 4.0)}
"""The most volatility * sqrt(expiry), and |rate * expiry|, at which no row of values overflows."""


@dataclass(frozen=True, kw_only=True)
class PricingJob(Job):
    workload: ClassVar[str] = "binomial"
    count: int
    steps: int
    rollbacks: int = 1
    """About how many times each option will be priced."""
    plain: bool = True
    """False where most options may need `sweep`, as with events or a tree other than crr."""
    tolerance: float | None = None
    """If set, the options are priced to it, and `steps` and `rollbacks` only measure the work."""


@dataclass(frozen=True, kw_only=True)
class Lattices:
    """Puts with strike 1. The arrays are of the device's namespace: 1-D, contiguous and finite.

    After `t` steps, of which `j` went up, the log of the spot is
    `log_moneyness + t * drift + (2 * j - t) * spread`, and exercise pays 1 minus the spot. One
    step back, a node is worth `exp(-rate) * (p * up + (1 - p) * down)` with `p = up_probability`;
    where `american` is set, at least what exercise pays. The spot may overflow or underflow.
    """

    log_moneyness: Array
    drift: Array
    spread: Array
    up_probability: Array
    rate: Array
    """The interest over one step, continuously compounded."""
    american: Array
    """This array is bool. The others are float64, whatever `dtype` is."""
    steps: int
    dtype: np.dtype
    """The least precision to work in: float64 or float32."""


@dataclass(frozen=True, kw_only=True)
class Stretches:
    """A row of values for each option, to be rolled back some steps without changing its width.

    `i` steps back, the log of the spot at node `j` is
    `log_spot - i * drift + (2 * j - i % 2) * spread`. So the node's children are `j - 1` and `j`
    where `i` is odd, and `j` and `j + 1` where it is even. A child beyond the row lies on the
    straight line, in the spot, through the two nearest nodes. A node is worth the larger of
    `exp(-rate) * (p * up + (1 - p) * down)` and `sign * (spot + cash * exp(-i * growth) - strike)`.

    The arrays are of the device's namespace, contiguous and finite, and no spot overflows.
    """

    values: Array
    """Its shape is (options, nodes). The other arrays have an entry for each option."""
    steps: Array
    """The steps to roll back: int64, 1 or more. The others are float64, whatever `dtype` is."""
    log_spot: Array
    drift: Array
    spread: Array
    up_probability: Array
    rate: Array
    sign: Array
    """+1 for an American call, -1 for an American put, and otherwise 0."""
    strike: Array
    cash: Array
    """The escrowed dividends, which are held apart from the spot."""
    growth: Array
    dtype: np.dtype


@runtime_checkable
class Pricer(Protocol):
    def roll_back(self, lattices: Lattices) -> Array:
        """Return the value of each put at the root."""


@runtime_checkable
class Sweeping(Protocol):
    """The method that dividends, exercise dates, refinement and Greeks need."""

    def sweep(self, stretches: Stretches) -> Array:
        """Return each row of values after its steps."""


@dataclass(frozen=True, kw_only=True, eq=False)
class Events:
    """Cash dividends and exercise dates, in order of time; at equal times, dividends come first.

    `times`, `dividends` and `exercise_dates` have one shape: a row for each option, or one for all.
    """

    table: Array
    """Each event's time and dividend, side by side as users give them, which saves a copy."""
    exercise_dates: Array
    """Whether each event is an exercise date. These count only where `bermudan` is set."""
    bermudan: Array
    """Whether each option is Bermudan, in the form of `Contracts.american`."""
    escrowed: bool

    @property
    def times(self) -> Array:
        return self.table[..., 0]

    @property
    def dividends(self) -> Array:
        """The cash paid at each event, which is 0 at an exercise date."""
        return self.table[..., 1]


@dataclass(frozen=True, kw_only=True)
class Contracts:
    """Valid options. Each array is of the device's namespace, 1-D, and `count` long or 1 long.

    `call` and `american` are bool, and the others float64, in the units of `ek.price`. They may be
    the user's own arrays, with any strides, and must be left as they are.
    """

    call: Array
    american: Array
    spot: Array
    strike: Array
    expiry: Array
    rate: Array
    dividend_yield: Array
    volatility: Array
    events: Events | None
    count: int
    steps: int
    """The number of steps, which is already odd where the tree needs that."""
    tree: str
    smooth: bool
    """Whether the last step is Black-Scholes'."""
    dtype: np.dtype
    european: bool = False
    """Set if the host knows that every option is European, so that no device need check."""


@runtime_checkable
class ContractPricer(Protocol):
    """An optional method, for a device that can build the lattices faster than its namespace."""

    def price_contracts(self, contracts: Contracts) -> Array | None:
        """Return the prices, or None to have the other methods called, as for an unknown tree."""


@runtime_checkable
class Fusing(Protocol):
    """An optional method of a `ContractPricer`, which saves Greeks and the solver many passes."""

    def fuse(
        self, function: Callable[..., Sequence[Array]], *arguments: Array
    ) -> Sequence[Array] | None:
        """Return `function(xp, *arguments)` in float64, or None to have `xp` run it.

        The function is elementwise. An argument is a float, or a flat array that broadcasts. The
        results may be of any type that `fuse`, `price_contracts` and `xp.asarray` accept.
        """


@runtime_checkable
class VectorFusing(Protocol):
    """An optional method, for formulas that are most of a call's work, even on a CPU."""

    def fuse_in_vectors(
        self, function: Callable[..., Sequence[Array]], *arguments: Array
    ) -> Sequence[Array] | None:
        """Do as `Fusing.fuse` does, or return None to have that tried.

        A product and a sum may be rounded as one, but alike for every entry of every batch.
        """


class Borrowed(NamedTuple):
    """Some columns of a call, which stay in the user's own arrays."""

    columns: Mapping[str, Array]
    """Proxies for the arrays: flat, or a table for `dividends`. NumPy's functions download them."""
    extremes: np.ndarray
    """A row for each column, with its minimum and maximum, or NaN if it holds a NaN. The row of
    `dividends` covers each option's largest, and is NaN if an entry is invalid or out of order."""
    pricer: ContractPricer
    """A pricer that accepts the proxies as columns, and declines no contracts."""
    deliver: Callable[[Array, np.dtype, tuple[int, ...]], Array]
    """A function that turns a flat result into an array like the user's, of this type and shape."""


@runtime_checkable
class ColumnSlicing(Protocol):
    """Optional methods of `Borrowed.pricer`, with which a batch of any size stays on its device."""

    def slice_column(self, column: Array, rows: slice) -> Array:
        """Return a proxy for some consecutive rows of a borrowed column."""

    def join_results(self, parts: Sequence[Array]) -> Array:
        """Return the results of consecutive slices in a form that `Borrowed.deliver` takes."""


@runtime_checkable
class ColumnBorrowing(Protocol):
    """An optional method, for a device whose users' arrays are not those of its namespace."""

    def borrow_columns(self, columns: Mapping[str, Array]) -> Borrowed | None:
        """Borrow these unchecked arrays of one batch, or return None to have them copied."""


@dataclass(frozen=True, kw_only=True)
class ToleranceRequest:
    """Valid options, each to be valued to within `tolerance` of the model's true price.

    The arrays are as in `Contracts`. An option whose expiry is 0 is skipped, and its results are
    ignored. A row's results must not depend on the other rows.
    """

    method: Literal["integral", "tree"]
    """The integral method is never given `events`."""
    call: Array
    american: Array
    spot: Array
    strike: Array
    expiry: Array
    rate: Array
    dividend_yield: Array
    volatility: Array
    events: Events | None
    count: int
    tolerance: float
    greeks: bool


class ToleranceResult(NamedTuple):
    """The answer to a `ToleranceRequest`, in float64 arrays with an entry for each option."""

    price: Array
    """It is finite. A tree's does not depend on whether the Greeks were asked for."""
    error: Array
    """An estimate from above, or infinity. With Greeks, it is the largest of the price's error and
    each Greek's in the price's unit: a thousandth of the error of delta * strike, of
    gamma * strike**2 / 100, and of theta, vega and rho."""
    greeks: Sequence[Array] = ()
    """Delta, gamma, theta, vega and rho, if they were asked for."""


@runtime_checkable
class TolerancePricer(Protocol):
    """An optional method, for a device that can meet a tolerance faster than its namespace."""

    def price_to_tolerance(self, request: ToleranceRequest) -> ToleranceResult | None:
        """Return the results, or None to have them computed with the device's namespace."""
