// Extrapolates from an option's last trees, and estimates the error. Its host version, estimates.py
// in workloads/binomial/tolerance/trees/, explains it and its constants. Change the two together.

#define EARLIER_SHARE 0.4
#define MOST_CAUTION 3.0
#define GAMMA_CAUTION 2.0
#define THIN_LAYER_CAUTION 8.0
#define THIN_LAYER_DRIFT 0.12
#define CERTAIN_DRIFT 3.0
#define RUIN_DEVIATIONS 2.5
#define ROUNDING 2e-13
#define BLURRED_SPACINGS 100
#define LEAST_THIRD_LEVEL 4
#define STEPS_PER_VARIANCE 100
#define RESOLVED_DRIFT 0.05
#define NEGLIGIBLE_LAYER 1e-6
#define MOST_THIRD_STEPS (1 << 14)

typedef struct {
    double value, error;
} Estimate;

typedef struct {
    double factor;
    int returns_to_boundary;
} Caution;

FUNCTION double squared_drift(Terms terms, int level) {
    double step = terms.expiry / (BASE_STEPS << level);
    return squared(carry_of(terms)) * step / (3 * squared(terms.volatility) + 1e-300);
}

// `steps` are those of level 0.
FUNCTION int third_level(Terms terms, int steps, int returns_to_boundary) {
    double volatility = terms.volatility, carry = carry_of(terms);
    double needed = STEPS_PER_VARIANCE * squared(volatility) * terms.expiry;
    if (returns_to_boundary && terms.sign < 0 && carry > 0 &&
        volatility * squared(volatility) > NEGLIGIBLE_LAYER * squared(carry) * sqrt(terms.expiry))
        needed = larger(needed, BASE_STEPS * squared_drift(terms, 0) / squared(RESOLVED_DRIFT));
    int level = LEAST_THIRD_LEVEL;
    while ((BASE_STEPS << level) < needed && (steps << level) < MOST_THIRD_STEPS) level++;
    return level;
}

FUNCTION double caution_factor(Terms terms) {
    if (terms.has_boundary && larger(terms.rate, terms.dividend_yield) < 0) return MOST_CAUTION;
    double taken = 0;
    int left = terms.escrowed ? 0 : terms.events;
    for (double time = terms.expiry; time > 0; time = latest_date(terms, &left)) {
        double deviation = terms.volatility * sqrt(time);
        double fall = deviation * (RUIN_DEVIATIONS + deviation / 2) - carry_of(terms) * time;
        taken += pass_events(terms, &left, time).dividend * exp(fall);
    }
    return 1 + (MOST_CAUTION - 1) * within(2 * taken / larger(terms.spot, 1e-300) - 1, 0, 1);
}

FUNCTION double timing_error(Terms terms, int level) {
    if (!terms.has_boundary) return 0;
    double step = terms.expiry / (BASE_STEPS << level);
    double certainty = 1 - 1 / (1 + squared_drift(terms, level) / squared(CERTAIN_DRIFT));
    double strike = terms.strike * exp(larger(-terms.rate * terms.expiry, 0));
    return certainty * strike * magnitude(terms.rate * carry_of(terms)) * squared(step) / 8;
}

// `measure` is 0 for the time value, and 1 to 5 for the Greeks. The error is in the price's unit.
FUNCTION Estimate extrapolate(Terms terms, Caution caution, int level, int measure, double latest,
                              double change, double earlier_change) {
    double weight = measure == 1 ? terms.strike : measure == 2 ? squared(terms.strike) / 100 : 1;
    double drift = squared_drift(terms, level) / squared(THIN_LAYER_DRIFT);
    double thin = caution.returns_to_boundary * (1 - 1 / (1 + drift));
    double factor = caution.factor * (1 + (THIN_LAYER_CAUTION - 1) * thin);
    if (measure == 2 && terms.has_boundary) factor *= GAMMA_CAUTION;
    double error = factor * larger(EARLIER_SHARE * magnitude(earlier_change), magnitude(change));
    int blurred = terms.volatility * sqrt(terms.expiry) < BLURRED_SPACINGS * LEAST_SPACING;
    if (measure == 0) error += timing_error(terms, level) + blurred * LEAST_SPACING / 4;
    else error *= 1e-3 * weight;
    error += ROUNDING;
    Estimate estimate = {latest + change / 3, error >= 0 ? error : INFINITY};
    return estimate;
}

FUNCTION Estimate blend(Estimate old, Estimate finer, double tolerance) {
    if (old.error <= tolerance) return old;
    double excess = old.error / tolerance - 1, kept = 0;
    if (excess < 1) kept = (old.value - finer.value) * (1 - squared(excess) * (3 - 2 * excess));
    Estimate blended = {finer.value + kept, finer.error + magnitude(kept)};
    return blended;
}
