"""Trinomial trees whose dates fall on steps, refined and extrapolated to meet a tolerance.

`refinement.py` decides how many trees an option needs. `stretches.py` cuts its life into stretches
of equal steps, `grids.py` places the nodes of each, and `rollback.py` goes from expiry to the root.
"""

from equikern.workloads.binomial.tolerance.trees.refinement import value_on_trees

__all__ = ["value_on_trees"]
