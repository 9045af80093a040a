"""Contracts that many tests use, and the measure of error."""

import numpy as np

from benchmarks.standard_batch import standard_batch
from equikern.conformance.binomial.oracles import full_tree, refined_tree

PUT = {"right": "put", "spot": 100, "strike": 100, "expiry": 1, "rate": 0.05, "volatility": 0.2}
PUT_PRICE = 6.0895953
"""At 1000 steps."""

full_trees = np.vectorize(full_tree, otypes=[float])

TOLERANCE = {"float64": 1e-10, "float32": 2e-6}


def mixed_batch(count, seed=2):
    """Options for every kernel: European, narrow and wide windows, and trees that drift."""
    random = np.random.default_rng(seed)
    return standard_batch(count) | {
        "right": random.choice(["call", "put"], count),
        "exercise": random.choice(["american", "american", "european"], count),
        "rate": random.uniform(-0.03, 0.1, count),
        "dividend_yield": random.choice([0, 0.02, 0.09, -0.04], count),
        "volatility": random.choice([0, 0.002, 0.01, 0.2, 0.3, 0.5, 0.9], count),
    }


def eventful_batch(count, seed=3):
    """`mixed_batch`, with Bermudans, and dividends both before and after expiry."""
    random = np.random.default_rng(seed)
    times, amounts = random.uniform(0, 2, (count, 3)), random.choice([0, 0.5, 2, 11], (count, 3))
    return mixed_batch(count) | {
        "exercise": random.choice(["american", "american", "european", "bermudan"], count),
        "dividends": np.stack([times, amounts], axis=-1),
        "exercise_times": random.uniform(0, 2, (count, 2)),
    }


def refined_trees(batch):
    """The oracle's prices for a batch whose arrays all have a row for each option."""
    rows = range(len(batch["strike"]))
    terms = [{n: v[row].tolist() if np.ndim(v) else v for n, v in batch.items()} for row in rows]
    return np.array([refined_tree(**each) for each in terms])


def assert_close(prices, expected, contracts, dtype="float64"):
    scale = np.maximum(np.maximum(contracts["spot"], contracts["strike"]), 1e-300)
    assert np.shape(prices) == np.shape(expected)
    assert np.max(np.abs(prices - expected) / scale, initial=0) <= TOLERANCE[dtype]
