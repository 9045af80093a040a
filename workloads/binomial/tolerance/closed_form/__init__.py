"""Black-Scholes' formula, for the options that it prices exactly, and its inverse."""

from equikern.workloads.binomial.tolerance.closed_form.implied import implied_by_formula
from equikern.workloads.binomial.tolerance.closed_form.value import has_formula, value_by_formula

__all__ = ["has_formula", "implied_by_formula", "value_by_formula"]
