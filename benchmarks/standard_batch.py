"""The batch that every pricing benchmark uses."""

import numpy as np

COUNT = 131_072
STEPS = 1024


def standard_batch(count=COUNT):
    """American puts on a spot of 100, as keyword arguments of `ek.price`, less the steps."""
    random = np.random.default_rng(0)
    return {
        "right": "put",
        "spot": 100.0,
        "strike": random.uniform(70, 130, count),
        "expiry": random.uniform(0.05, 2, count),
        "rate": random.uniform(0.01, 0.08, count),
        "volatility": random.uniform(0.1, 0.6, count),
    }


def convert_arrays(batch, convert):
    return {k: convert(v) if isinstance(v, np.ndarray) else v for k, v in batch.items()}
