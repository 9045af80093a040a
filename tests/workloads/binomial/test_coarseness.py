"""The warning about trees that miss the variance."""

import re
import warnings

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import equikern as ek
from tests.samples import PUT


def warning_for(**batch):
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        ek.price(**batch)
    assert [(w.category, w.filename) for w in caught] in ([], [(ek.AccuracyWarning, __file__)])
    return str(caught[0].message) if caught else None


def test_one_warning_names_the_rows_of_every_shard(device, configure):
    configure("[options]\nchunk = 2")
    batch = PUT | {"volatility": [0.2, 0.0051, 0.3, 0.4, 0.02, 0], "backend": device}
    message = warning_for(**batch, steps=100)
    assert "rows 1, 4," in message
    needed = int(re.search(r"at least (\d+) steps", message)[1])
    assert warning_for(**batch, steps=needed) is None
    assert "row 1," in warning_for(**batch, steps=int(needed * 0.97))


def test_the_steps_that_it_asks_for_spoil_no_other_row():
    batch = PUT | {"volatility": [0.03, 0.004, 0.0001]}
    needed = int(re.search(r"row 0, .* at least (\d+) steps", warning_for(**batch, steps=100))[1])
    assert warning_for(**batch, steps=needed) is None


def test_rows_are_named_by_their_index_and_the_rest_counted():
    message = warning_for(**PUT | {"volatility": np.full((3, 3), 0.01)}, steps=100)
    assert "rows (0, 0), (0, 1), (0, 2), (1, 0), (1, 1) and 4 more" in message


def test_it_says_when_no_step_count_is_enough():
    assert "limit of 100,000" in warning_for(**PUT | {"volatility": 100}, steps=100)


def test_exact_trees_and_bad_rows_are_not_named():
    batch = PUT | {"volatility": [0, 1e-6, 0.2, -1, np.nan], "expiry": [1, 1, 0, 1, 1]}
    assert warning_for(**batch, steps=100, errors="nan") is None


@given(
    volatility=st.floats(0.01, 2),
    rate=st.floats(-0.1, 0.2),
    dividend_yield=st.floats(-0.1, 0.2),
    steps=st.integers(1, 60),
)
def test_it_warns_just_when_the_variance_is_missed(volatility, rate, dividend_yield, steps):
    jump, carry = volatility / steps**0.5, (rate - dividend_yield) / steps
    growth = np.exp(carry) if abs(carry) < jump else 1
    p = (growth - np.exp(-jump)) / (np.exp(jump) - np.exp(-jump))
    miss = 1 - 4 * p * (1 - p)
    terms = {"volatility": volatility, "rate": rate, "dividend_yield": dividend_yield}
    if not np.isclose(abs(carry), jump):
        assert bool(warning_for(**PUT | terms, steps=steps, backend="numpy")) == (miss > 0.01)


@pytest.mark.parametrize("tree", ["crr-log", "jarrow-rudd", "trigeorgis", "tian", "joshi"])
def test_other_trees_warn_of_their_own_faults_and_name_enough_steps(tree):
    batch = PUT | {"volatility": [0.15, 3], "expiry": [0.1, 4], "tree": tree}
    with pytest.warns(ek.AccuracyWarning, match="variance or the forward .* for row 1,") as caught:
        ek.price(**batch, steps=21)
    ek.price(**batch, steps=int(str(caught[0].message).split()[-2]))


@pytest.mark.parametrize("tree", ["jarrow-rudd", "trigeorgis", "tian", "leisen-reimer", "joshi"])
def test_they_need_no_warning_at_a_low_volatility_or_a_far_strike(tree):
    prices = ek.price(**PUT | {"volatility": [0.002, 0.01], "strike": 150}, tree=tree)
    assert prices.tolist() == [50, 50]
