"""The integral method, for American options with one exercise boundary and no cash dividend."""

from equikern.workloads.binomial.tolerance.integral.refining import value_by_integral

__all__ = ["value_by_integral"]
