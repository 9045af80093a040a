"""What `tolerance=` promises whatever the method: routes, limits, warnings and sharing."""

import csv
import re

import numpy as np
import pytest

import equikern as ek
from benchmarks.standard_batch import tolerance_batch
from equikern.backends.numpy.binomial import NumpyPricer
from equikern.plugin import ToleranceResult
from tests.executors import Shuffling
from tests.samples import PUT

TRUE_PUT = 6.0903706
"""The price of `PUT` from QuantLib's QdFp engine, with its high-precision scheme."""
NUMPY = {"tolerance": 1e-3, "backend": "numpy"}
ROUTES = [
    ({"exercise": "european"}, "CLOSED_FORM"),
    ({"right": "call"}, "CLOSED_FORM"),
    ({"rate": -0.01}, "CLOSED_FORM"),
    ({"expiry": 0}, "CLOSED_FORM"),
    ({"spot": 0}, "CLOSED_FORM"),
    ({"exercise": "bermudan", "exercise_times": [1, 2]}, "CLOSED_FORM"),
    (
        {"exercise": "european", "dividends": [(0.5, 2)], "dividend_model": "escrowed"},
        "CLOSED_FORM",
    ),
    ({}, "INTEGRAL"),
    ({"right": "call", "rate": -0.01}, "INTEGRAL"),
    ({"dividends": [(1.5, 2), (0.5, 0)]}, "INTEGRAL"),
    ({"dividends": [(0.5, 2)]}, "TREE"),
    ({"exercise": "european", "dividends": [(0.5, 2)]}, "TREE"),
    ({"exercise": "bermudan", "exercise_times": [0.5]}, "TREE"),
    ({"rate": -0.01, "dividend_yield": -0.04}, "TREE"),
]
MIXED = PUT | {
    "right": ["put", "call", "put", "call", "put", "put"],
    "exercise": ["american", "american", "european", "american", "american", "american"],
    "strike": [95, 100, 105, 100, 110, 100],
    "dividends": np.array([0, 0, 0, 3, 0, 1])[:, None, None] * [[0, 1]] + [[0.5, 0]],
}


@pytest.mark.parametrize(("terms", "method"), ROUTES, ids=str)
def test_each_option_takes_the_cheapest_sound_method(terms, method):
    found = ek.price_with_error(**PUT | terms, **NUMPY)
    assert ek.PricingMethod(found.method).name == method
    assert found.price == ek.price(**PUT | terms, **NUMPY)
    on_a_tree = ek.price(**PUT | terms, steps=2000, refine="richardson", backend="numpy")
    assert found.price == pytest.approx(on_a_tree, abs=2e-3)


def test_a_mixed_batch_gives_each_row_what_it_gets_alone():
    whole = ek.greeks(**MIXED, **NUMPY)
    assert ek.price_with_error(**MIXED, **NUMPY).method.tolist() == [2, 1, 1, 3, 2, 3]
    np.testing.assert_array_equal(whole.price, ek.price(**MIXED, **NUMPY))
    for row in range(6):
        alone = {name: each[row] if np.ndim(each) else each for name, each in MIXED.items()}
        assert list(ek.greeks(**alone, **NUMPY)) == [each[row] for each in whole]


@pytest.mark.parametrize("terms", [{}, {"right": "call"}, {"exercise": "european"}], ids=str)
def test_one_option_has_the_bits_that_it_has_in_a_batch(device, terms):
    terms = PUT | terms | {"tolerance": 1e-4, "backend": device}
    alone = ek.price(**terms)
    assert type(alone) is np.float64
    assert alone == ek.price(**terms | {"spot": np.linspace(100, 120, 99)})[0]


@pytest.mark.parametrize("bad", [{"spot": -1.0}, {"rate": True}, {"expiry": np.nan}, {"rate": -60}])
def test_one_bad_option_is_still_refused(bad):
    with pytest.raises(ek.InputError, match=next(iter(bad))):
        ek.price(**PUT | bad, **NUMPY)


def test_an_invalid_row_has_no_method():
    found = ek.price_with_error(**PUT | {"spot": [100, -1]}, **NUMPY, errors="nan")
    assert found.method.tolist() == [ek.PricingMethod.INTEGRAL, ek.PricingMethod.NONE]
    assert np.isnan(found[:2]).tolist() == [[False, True]] * 2


@pytest.mark.parametrize("tolerance", [0, -1e-4, np.nan, np.inf, "1e-4", True, [1e-4, 1e-3]])
def test_a_tolerance_is_one_positive_number(tolerance):
    with pytest.raises(ek.InputError, match="one positive number"):
        ek.price(**PUT, tolerance=tolerance)


@pytest.mark.parametrize("setting", [{"steps": 999}, {"tree": "tian"}, {"refine": "smooth"}])
def test_a_tolerance_excludes_the_settings_of_a_tree(setting):
    with pytest.raises(ek.InputError, match=f"together with {next(iter(setting))}"):
        ek.greeks(**PUT, **setting, tolerance=1e-4)


@pytest.mark.parametrize(
    "terms",
    [{}, {"exercise": "european"}, {"dividends": [(0.5, 1)]}, {"dtype": "float32"}, {"spot": 37}],
    ids=str,
)
def test_too_fine_a_tolerance_is_refused_with_one_that_can_be_had(terms):
    with pytest.raises(ek.InputError, match="finer than") as caught:
        ek.price(**PUT | terms, tolerance=1e-15, backend="numpy", errors="nan")
    offered = float(re.search(r"Give (\S+) or more", str(caught.value))[1])
    assert ek.price_with_error(**PUT | terms, tolerance=offered, backend="numpy").error <= offered


def test_a_float32_result_counts_its_rounding():
    found = ek.price_with_error(**PUT, tolerance=1e-5, dtype="float32", backend="numpy")
    assert found.price.dtype == found.error.dtype == np.float32
    assert abs(float(found.price) - TRUE_PUT) <= found.error <= 1e-5


@pytest.fixture
def doubtful(monkeypatch):
    """Has NumPy's pricer answer for both methods, and doubt the rows with a strike over 100."""

    def price_to_tolerance(_, request):
        error = np.where(request.strike > 100, 0.25 if request.method == "tree" else 0.5, 0.0)
        error = error * np.where(request.spot > 100, 1 + 2 * (request.method == "tree"), 1)
        error = error * np.ones(request.count)
        return ToleranceResult(np.ones(request.count), error)

    monkeypatch.setattr(NumpyPricer, "price_to_tolerance", price_to_tolerance, raising=False)


@pytest.mark.parametrize("shared", [False, True])
def test_an_unsound_integral_goes_to_a_tree_and_a_miss_is_named(doubtful, shared):
    terms = PUT | {"strike": [[90, 110], [100, 120]], "executor": Shuffling() if shared else None}
    with (
        pytest.warns(ek.AccuracyWarning, match=r"rows \(0, 1\), \(1, 1\)\. .* 2.6e-01") as caught,
        ek.use(chunk=1),
    ):
        found = ek.price_with_error(**terms, **NUMPY)
    assert len(caught) == 1
    assert found.method.tolist() == [[2, 3], [2, 3]]


def test_a_tree_that_is_worse_does_not_replace_the_integral(doubtful):
    with pytest.warns(ek.AccuracyWarning):
        found = ek.price_with_error(**PUT | {"strike": 110, "spot": [100, 101]}, **NUMPY)
    assert (found.method.tolist(), found.error.tolist()) == ([3, 2], [0.25, 0.5])


def test_one_huge_option_is_warned_of_and_does_not_stop_the_others():
    with pytest.warns(ek.AccuracyWarning, match="for row 1"):
        prices = ek.price(**PUT | {"spot": [100, 1e9], "strike": [100, 1e9]}, **NUMPY)
    assert prices / [1, 1e7] == pytest.approx([TRUE_PUT] * 2, abs=1e-3)


def test_the_command_names_the_misses_of_all_groups(doubtful, equikern, file_of):
    rows = ["put,100,110,1,0.05,0.2,0.5:1", "put,100,90,1,0.05,0.2,", "put,100,120,1,0.05,0.2,"]
    file = file_of("right,spot,strike,expiry,rate,volatility,dividends", *rows)
    assert "for rows 1, 3." in equikern("price", file, "--tolerance=1e-3", "--backend=numpy")[2]


def test_a_tree_s_own_price_is_not_below_intrinsic():
    terms = {"right": "put", "spot": 60.34319, "strike": 100, "expiry": 0.05353, "rate": 0.0037265}
    terms |= {"dividend_yield": 0.03, "dividends": [(0.05, 1)], "tolerance": np.float32(1e-4)}
    quote = ek.price(**terms, volatility=0.382, backend="numpy")
    found = ek.implied_volatility(**terms, price=quote - [1e-8, 1e-3], backend="numpy")
    assert found.status.tolist() == [ek.Status.NO_TIME_VALUE, ek.Status.BELOW_INTRINSIC]


def test_workers_give_the_same_bits():
    quoted = {name: each for name, each in MIXED.items() if name != "volatility"}
    quoted["price"] = ek.price(**MIXED, **NUMPY)
    for function, terms in ((ek.price_with_error, MIXED), (ek.implied_volatility, quoted)):
        with ek.use(chunk=2):
            shared = function(**terms, **NUMPY, executor=Shuffling())
        np.testing.assert_array_equal(shared, function(**terms, **NUMPY))


@pytest.mark.parametrize("tolerance", [1e-2, 1e-4])
def test_the_true_price_at_an_implied_volatility_is_the_quote(device, tolerance):
    terms = tolerance_batch(150) | {"right": np.resize(["put", "call"], 150)}
    quotes = ek.price(**terms, tolerance=1e-6, backend="numpy")
    del terms["volatility"]
    found = ek.implied_volatility(**terms, price=quotes, tolerance=tolerance, backend=device)
    solved = found.status == ek.Status.OK
    intrinsic = np.abs(terms["spot"] - 100)
    assert np.all(solved | (quotes == intrinsic))
    volatility = np.where(solved, found.volatility, 0)
    true = ek.price(**terms, volatility=volatility, tolerance=1e-6, backend="numpy")
    assert np.abs(true - quotes).max() <= tolerance


def test_quotes_barely_over_the_payoff_are_solved():
    quotes = 20 + np.geomspace(1e-8, 1, 17)
    terms = {name: each for name, each in PUT.items() if name != "volatility"} | {"spot": 80}
    found = ek.implied_volatility(**terms, price=quotes, tolerance=1e-5, backend="numpy")
    true = ek.price(**terms, volatility=found.volatility, tolerance=1e-7, backend="numpy")
    assert true == pytest.approx(quotes, abs=1e-5)


def test_bad_quotes_get_the_statuses_that_a_tree_gives():
    terms = {name: each for name, each in MIXED.items() if name != "volatility"}
    terms |= {"spot": 90, "price": np.array([-1, np.nan, 0.0, 200])[:, None]}
    on_a_tree = ek.implied_volatility(**terms, steps=50, backend="numpy")
    found = ek.implied_volatility(**terms, **NUMPY)
    np.testing.assert_array_equal(found, on_a_tree)


def test_the_commands_take_it(equikern, file_of):
    header = "right,spot,strike,expiry,rate"
    flags = ("--tolerance", "1e-6", "--backend", "numpy", "--format", "csv")
    file = file_of(
        f"{header},volatility,steps", "put,100,100,1,0.05,0.2,1000", "put,100,100,1,0.05,0.2,50"
    )
    status, output, _ = equikern("price", file, "--greeks", *flags)
    priced, refused = csv.DictReader(output.splitlines())
    assert float(priced["price"]) == pytest.approx(TRUE_PUT, abs=1e-6)
    assert (status, refused["price"]) == (1, "")
    assert "steps must be left out if --tolerance" in refused["status"]
    file = file_of(f"{header},market_price", f"put,100,100,1,0.05,{TRUE_PUT}")
    (solved,) = csv.DictReader(equikern("implied", file, *flags)[1].splitlines())
    assert float(solved["implied_volatility"]) == pytest.approx(0.2, abs=1e-7)
    for bad in (
        ("--tolerance", "0"),
        ("--tolerance", "1e-4", "--steps", "50"),
        ("--tolerance", "1e-13"),
    ):
        status, output, errors = equikern("implied", file, *bad)
        assert (status, output, "tolerance" in errors) == (2, "", True)
