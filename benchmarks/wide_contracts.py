"""The survey's contracts: seeded, at a strike of 100, and crowded where pricing is hard.

A contract depends only on the seed and its number, so a short survey is the start of a long one.
"""

import math

import numpy as np

from equikern.conformance.binomial.model import collocation
from equikern.conformance.binomial.model.option import Option

STRIKE = 100.0
HOUR = 1 / (365 * 24)
MOST_DEVIATION = 10.0
"""The documented limit on volatility * sqrt(expiry), for Greeks and for options with dates."""
MOST_DIVIDENDS = 12
SHARES = {
    "wide": 22,
    "ordinary": 8,
    "high carry": 9,
    "rate near 0": 7,
    "yield near rate": 7,
    "negative yield": 6,
    "beside the boundary": 13,
    "european": 6,
    "two boundaries": 5,
    "spot dividends": 7,
    "escrowed dividends": 5,
    "bermudan": 5,
}
"""The percentage of the contracts in each family."""
_CYCLE = np.random.default_rng(0).permutation(np.repeat(list(SHARES), list(SHARES.values())))


def family_of(number):
    return str(_CYCLE[number % len(_CYCLE)])


def contract(number, seed, rough_price):
    """Return one contract as arguments of `ek.price`. `rough_price` values such a contract."""
    random, family = np.random.default_rng([seed, number]), family_of(number)
    dated = family.endswith("dividends") or family == "bermudan"
    kind = family
    if dated or family in ("european", "beside the boundary"):
        kinds = [
            "ordinary",
            "wide",
            "high carry",
            "rate near 0",
            "negative yield",
            "two boundaries",
        ]
        odds = np.array([8 if dated else 4, 7, 2, 1, 1, family != "beside the boundary"])
        kind = random.choice(kinds, p=odds / odds.sum())
    expiry, rate, dividend_yield, volatility = _put_market(random, kind)
    if dated or family == "two boundaries":
        expiry = min(expiry, 0.99 * (MOST_DEVIATION / volatility) ** 2)
    call = random.random() < 0.5
    # A call mirrors a put with the two rates exchanged. With cash dividends, most have no yield.
    if call and not (family.endswith("dividends") and random.random() < 0.6):
        rate, dividend_yield = dividend_yield, rate
    row = {
        "right": "call" if call else "put",
        "exercise": family if family in ("european", "bermudan") else "american",
        "strike": STRIKE,
        "expiry": expiry,
        "rate": rate,
        "dividend_yield": dividend_yield,
        "volatility": volatility,
    }
    row["spot"] = _spot(random, row)
    if family == "beside the boundary":
        return _beside_the_boundary(random, row)
    if family == "bermudan":
        row["exercise_times"] = _dates(random, expiry, random.choice([1, 2, 3, 4, 6, 12]))
    if family.endswith("dividends") or (family == "bermudan" and random.random() < 0.25):
        row |= _dividends(random, row, family)
    if (dated or family == "two boundaries") and random.random() < 0.3:
        return _beside_an_edge(random, row, rough_price)
    return row


def _between(random, low, high):
    """Draw a number whose logarithm is uniform."""
    return math.exp(random.uniform(math.log(low), math.log(high)))


def _put_market(random, kind):
    """Return a put's expiry, rate, yield and volatility."""
    expiry = _between(random, *((2 * HOUR, 0.05) if random.random() < 0.25 else (0.05, 30)))
    volatility, rate = _between(random, 0.01, 3), random.uniform(0, 0.2)
    dividend_yield = random.uniform(0, 0.2) * (random.random() < 0.7)
    if kind == "wide":
        rate = random.uniform(-0.02, 0.25)
    elif kind == "ordinary":
        expiry, volatility = random.uniform(0.02, 3), random.uniform(0.1, 0.6)
        rate, dividend_yield = random.uniform(0.005, 0.1), dividend_yield / 2
    elif kind == "high carry":
        expiry, volatility = _between(random, 0.5, 30), _between(random, 0.01, 0.1)
        high, low = random.uniform(0.05, 0.25), random.uniform(0, 0.04)
        rate, dividend_yield = [(high, 0.0), (high, low), (low, high)][random.integers(3)]
    elif kind == "rate near 0":
        rate = random.choice([0, 1, 1, 1, -1]) * _between(random, 1e-8, 3e-3)
        small = _between(random, 1e-6, 0.05)
        dividend_yield = random.choice([0, small, -small, -small if rate == 0 else dividend_yield])
    elif kind == "yield near rate":
        dividend_yield = rate * (1 + random.integers(-1, 2) * _between(random, 1e-6, 0.2))
    elif kind == "negative yield":
        rate, dividend_yield = rate * (random.random() < 0.85), -_between(random, 1e-3, 0.1)
    elif kind == "two boundaries":
        rate, volatility = -_between(random, 1e-3, 0.05), _between(random, 0.01, 1)
        dividend_yield = rate - _between(random, 1e-3, 0.08)
    return expiry, float(rate), float(dividend_yield), volatility


def _spot(random, row):
    """Draw a spot near the strike, or one whose forward is, or any from 50 to 200."""
    deviation = min(row["volatility"] * math.sqrt(row["expiry"]), 0.6)
    carry = np.clip((row["rate"] - row["dividend_yield"]) * row["expiry"], -2, 2)
    near, anywhere = deviation * random.normal(), random.uniform(-0.7, 0.7)
    moves = [near, near - carry * random.uniform(0, 1.2), anywhere]
    return STRIKE * math.exp(random.choice(moves, p=[0.6, 0.25, 0.15]))


def _dates(random, expiry, count):
    """Draw dates that are evenly spaced or not. The first or the last may be very near an end."""
    even = (np.arange(count) + random.random()) / count
    shares = even if random.random() < 0.7 else np.sort(random.random(count))
    chance = random.random()
    if chance < 0.3:
        shares[0] = _between(random, 1e-5, 1e-2)
    elif chance < 0.4:
        shares[-1] = 1 - _between(random, 1e-5, 1e-2)
    elif chance < 0.44:
        shares[0] = random.integers(2)
    return sorted((expiry * shares).tolist())


def _dividends(random, row, family):
    """Draw dividends whose present value is from 0.2% to 40% of the spot."""
    times = _dates(random, row["expiry"], random.choice([1, 1, 2, 2, 3, 4, 4, 8, MOST_DIVIDENDS]))
    carry, share = row["rate"] - row["dividend_yield"], _between(random, 0.002, 0.4)
    amount = share * row["spot"] / sum(math.exp(-carry * time) for time in times)
    amount = min(amount, share * row["spot"])
    drawn = {"dividends": [(time, amount) for time in times]}
    if family == "bermudan":
        return drawn | {"dividend_model": str(random.choice(["spot", "escrowed"]))}
    style = "european" if random.random() < 0.12 else "american"
    return drawn | {"dividend_model": family.split()[0], "exercise": style}


def _beside_the_boundary(random, row):
    """Move the spot to within half a deviation of the boundary, and usually far closer."""
    option = Option.of(row)
    rate, dividend_yield = option.put_rates
    if rate < 0 or (rate == 0 and dividend_yield >= 0):
        return row
    put = np.array([[option.expiry], [rate], [dividend_yield], [option.volatility]])
    solved = collocation.solve(collocation.Puts(*put), collocation.Scheme(20, 32, 4))
    boundary, width = solved.boundary[0], solved.top[0] - solved.boundary[0]
    scale = min(option.volatility * math.sqrt(option.expiry), width / 6, 1)
    place = boundary + random.choice([1, -1], p=[0.85, 0.15]) * _between(random, 1e-4, 0.5) * scale
    # A boundary many times the strike would make the tolerance a far smaller share of the price.
    return row | {"spot": STRIKE * math.exp(-option.sign * place)} if abs(place) < 3 else row


def _beside_an_edge(random, row, rough_price):
    """Move the spot to where exercise starts to pay, today or on a date that is very near."""
    option, near = Option.of(row), row["expiry"] / 100
    times = [*option.exercise_times, *(time for time, _ in option.dividends)]
    wait = min([time for time in times if 0 < time < near], default=near)
    today = row | {
        "dividends": [(time * (time >= near), cash) for time, cash in option.dividends],
        "exercise_times": [time * (time >= near) for time in option.exercise_times],
    }

    def exercised(depth):
        spot = STRIKE * math.exp(option.sign * depth)
        return rough_price(today | {"spot": spot}) <= option.sign * (spot - STRIKE) + 1e-9

    deviation = min(option.volatility * math.sqrt(option.expiry), 0.3)
    held, taken = 0.0, next((d for d in deviation * np.array([1, 3]) if exercised(d)), None)
    if taken is None or option.escrow(-1) > STRIKE * math.exp(-taken) / 2:
        return row
    for _ in range(9):
        middle = (held + taken) / 2
        held, taken = (held, middle) if exercised(middle) else (middle, taken)
    depth = held + (random.normal() - 0.5) * min(option.volatility * math.sqrt(wait), 0.1)
    return row | {"spot": STRIKE * math.exp(option.sign * depth)}
