// Builds lattices from contracts, and prices from the lattices' values: one thread an option.
// This is workloads/binomial/trees.py on the device; change the two together. It works in
// float64 whatever `real` is, so a device without that has the host do it.

typedef struct {
    double spot, strike, expiry, rate, dividend_yield, volatility;
    int american;
} Put;

// Bit i of `varying` is set if the i-th array has an entry for each option, not one for all.
#define CONTRACT_ARGUMENTS                                                                   \
    GLOBAL const uchar *call, GLOBAL const uchar *american, GLOBAL const double *spot,       \
        GLOBAL const double *strike, GLOBAL const double *expiry, GLOBAL const double *rate, \
        GLOBAL const double *dividend_yield, GLOBAL const double *volatility, int varying
#define CONTRACTS call, american, spot, strike, expiry, rate, dividend_yield, volatility, varying

FUNCTION Put equivalent_put(CONTRACT_ARGUMENTS, int row) {
#define ENTRY(array, position) array[(varying >> position & 1) * row]
    int swap = ENTRY(call, 0);
    Put put;
    put.american = ENTRY(american, 1);
    put.spot = swap ? ENTRY(strike, 3) : ENTRY(spot, 2);
    put.strike = swap ? ENTRY(spot, 2) : ENTRY(strike, 3);
    put.expiry = ENTRY(expiry, 4);
    put.rate = swap ? ENTRY(dividend_yield, 6) : ENTRY(rate, 5);
    put.dividend_yield = swap ? ENTRY(rate, 5) : ENTRY(dividend_yield, 6);
    put.volatility = ENTRY(volatility, 7);
    return put;
}

KERNEL build_lattices(CONTRACT_ARGUMENTS, int count, int steps, GLOBAL Lattice *lattices) {
    FOR_EACH_ITEM(row, count) {
        Put put = equivalent_put(CONTRACTS, row);
        double dt = put.expiry / steps;
        double spread = fmin(fmax(put.volatility * sqrt(dt), MIN_SPREAD), MAX_SPREAD);
        // Fused, the difference of two equal products would not be 0.
        double carry = put.rate * dt - put.dividend_yield * dt;
        double growth = put.rate == put.dividend_yield ? 0 : carry;
        double drift = fabs(growth) >= spread ? growth : 0;
        double excess = growth - drift;
        double up_probability = exp(excess - spread) * expm1(-excess - spread) / expm1(-2 * spread);
        double log_moneyness = put.strike > 0 ? log(put.spot / put.strike) : MAX_LOG_MONEYNESS;

        Lattice lattice;
        lattice.log_moneyness = fmin(fmax(log_moneyness, -MAX_LOG_MONEYNESS), MAX_LOG_MONEYNESS);
        lattice.drift = drift;
        lattice.spread = spread;
        lattice.tilt = fmin(up_probability, 1.0) - 0.5;
        lattice.rate = put.rate * dt;
        lattice.american = put.american && (put.rate > 0 || put.rate > put.dividend_yield);
        lattices[row] = lattice;
    }
}

KERNEL scale_to_prices(CONTRACT_ARGUMENTS, int count, GLOBAL real *values) {
    FOR_EACH_ITEM(row, count) {
        Put put = equivalent_put(CONTRACTS, row);
        double price = put.strike * values[row];
        double paid = fmax(put.strike - put.spot, 0.0);
        int exercised = put.american && paid > 0 && price - paid < EXERCISE_ROUNDING * put.strike;
        values[row] = exercised || put.expiry == 0 ? paid : price;
    }
}
