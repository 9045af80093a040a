"""Records the rows whose estimated error exceeds the tolerance, for the call's one warning."""

import math
from dataclasses import dataclass, field

import numpy as np

_ROWS_NAMED = 20


@dataclass
class Misses:
    """The `InaccurateRows` of a call with a tolerance."""

    tolerance: float
    count: int = 0
    first: list[int] = field(default_factory=list)
    severity: float = 0.0
    """The largest estimated error."""

    @property
    def key(self) -> float:
        return self.tolerance

    def add(self, rows: np.ndarray, worst: float) -> None:
        """Count the rows with these indices in the call, which must be in increasing order."""
        self.merge(Misses(self.tolerance, len(rows), rows[:_ROWS_NAMED].tolist(), worst))

    def merge(self, other: "Misses") -> None:
        self.count += other.count
        self.first = sorted(self.first + other.first)[:_ROWS_NAMED]
        self.severity = max(self.severity, other.severity)

    def message(self, labels: list[str]) -> str:
        more = f" and {self.count - len(labels):,} more" if self.count > len(labels) else ""
        rows = f" for row{'s' * (self.count > 1)} {', '.join(labels)}{more}" if labels else ""
        worst = "The error cannot be estimated."
        if self.severity < math.inf:
            worst = f"The finest method that applies meets about {1.05 * self.severity:.1e}."
        return f"the tolerance of {self.tolerance:g} may be missed{rows}. {worst}"
