"""The batches that the pricing benchmarks use."""

import numpy as np

from equikern.cli.bench.jobs import STEPS, standard_puts

COUNT = 131_072

__all__ = ["COUNT", "STEPS", "convert_arrays", "standard_batch", "tolerance_batch"]


def standard_batch(count=COUNT):
    """Return American puts on a spot of 100, as arguments of `ek.price` without the steps."""
    return {"right": "put"} | standard_puts(count)


def tolerance_batch(count):
    """Return American puts on a strike of 100, with a yield."""
    random = np.random.default_rng(0)
    return {
        "right": "put",
        "spot": random.uniform(70, 130, count),
        "strike": 100.0,
        "expiry": random.integers(37, 1096, count) / 365,  # QuantLib needs whole days.
        "rate": random.uniform(0.005, 0.1, count),
        "dividend_yield": random.uniform(0, 0.1, count),
        "volatility": random.uniform(0.1, 0.6, count),
    }


def convert_arrays(batch, convert):
    return {k: convert(v) if isinstance(v, np.ndarray) else v for k, v in batch.items()}
