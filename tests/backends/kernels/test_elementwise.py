"""A traced formula gives on a device what it gives in NumPy."""

import math

import numpy as np
import pytest

import equikern as ek
from equikern.core.formulas import trace
from equikern.plugin import PricingJob, run


def every_operation(xp, flag, x, y, number):
    size = xp.abs(x)
    return [
        *(x + y, number - x, x * 3, 1 / y, -x, xp.floor(x), xp.minimum(x, y), xp.maximum(x, y)),
        *(xp.sqrt(size), xp.exp(x), xp.log(size), xp.log1p(size), xp.clip(x, -1, y)),
        *(x < y, x <= y, x > y, x >= y, x == y, x != y, ~flag & (x > 0) | (y > 0)),
        *(xp.where(flag, math.nan, -math.inf), xp.where(x > 0, flag, y > 0), flag),
    ]


def arguments():
    special = [0, 1.5, -2.25, math.inf, -math.inf, math.nan]
    x, y = (grid.ravel() for grid in np.meshgrid(special, special))
    return np.arange(36) % 5 == 0, x, y.astype(np.float32), 0.1


def test_every_operation(kernel_device):
    def fused(engine):
        results = engine.implementation.fuse(every_operation, *arguments())
        return [engine.device.to_host(result) for result in results]

    with ek.use(kernel_device, simd=False):
        results = run(PricingJob(count=36, steps=1), fused)
    flag, x, y, number = arguments()
    with np.errstate(all="ignore"):
        expected = every_operation(np, flag, x, y.astype(float), number)
    for result, wanted in zip(results, expected, strict=True):
        np.testing.assert_allclose(result, wanted, rtol=1e-15, strict=True)


def test_a_function_that_branches_is_refused():
    with pytest.raises(TypeError, match="cannot branch"):
        trace(lambda x: [x if x > 0 else 0.0], [np.dtype(float)])
