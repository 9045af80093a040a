"""Black-Scholes' formula, for the options that it prices exactly, and its inverse."""

from equikern.workloads.binomial.tolerance.closed_form.black_scholes import black_scholes_price
from equikern.workloads.binomial.tolerance.closed_form.implied import implied_by_formula
from equikern.workloads.binomial.tolerance.closed_form.normal import (
    normal_probability,
    scaled_tail,
)
from equikern.workloads.binomial.tolerance.closed_form.value import has_formula, value_by_formula

__all__ = [
    "black_scholes_price",
    "has_formula",
    "implied_by_formula",
    "normal_probability",
    "scaled_tail",
    "value_by_formula",
]
