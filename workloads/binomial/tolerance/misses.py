"""Records the rows whose estimated error exceeds the tolerance, for the call's one warning."""

import math
from dataclasses import dataclass, field

import numpy as np

ROWS_NAMED = 20


@dataclass
class Misses:
    """The `InaccurateRows` of a call with a tolerance."""

    tolerance: float
    count: int = 0
    first: list[int] = field(default_factory=list)
    severity: float = 0.0
    """The largest estimated error."""
    has_greeks: bool = False

    @property
    def key(self) -> float:
        return self.tolerance

    def add(self, rows: np.ndarray, worst: float, has_greeks: bool) -> None:
        """Count the rows with these indices in the call, which must be in increasing order."""
        self.merge(Misses(self.tolerance, len(rows), rows[:ROWS_NAMED].tolist(), worst, has_greeks))

    def merge(self, other: "Misses") -> None:
        self.count += other.count
        self.first = sorted(self.first + other.first)[:ROWS_NAMED]
        self.has_greeks |= other.has_greeks
        self.severity = max(self.severity, other.severity)

    def message(self, labels: list[str]) -> str:
        more = f" and {self.count - len(labels):,} more" if self.count > len(labels) else ""
        rows = f" for row{'s' * (self.count > 1)} {', '.join(labels)}{more}" if labels else ""
        worst = "The error cannot be estimated."
        if self.severity < math.inf:
            worst = f"The finest method that applies meets about {1.05 * self.severity:.1e}."
        what = "the price or the Greeks" if self.has_greeks else "the result"
        return f"{what} may miss the tolerance of {self.tolerance:g}{rows}. {worst}"
