// Reads an option of a `ToleranceRequest`. Its host version, terms.py in
// workloads/binomial/tolerance/trees/, explains it. Change the two together.

// Bit i of `varying` is set if the i-th array has an entry for each option, not one for all.
#define REQUEST_ARGUMENTS                                                                    \
    GLOBAL const uchar *call, GLOBAL const uchar *american, GLOBAL const double *spot,       \
        GLOBAL const double *strike, GLOBAL const double *expiry, GLOBAL const double *rate, \
        GLOBAL const double *dividend_yield, GLOBAL const double *volatility,                \
        GLOBAL const uchar *bermudan, GLOBAL const double *table,                            \
        GLOBAL const uchar *exercise_dates, int varying, int events, int escrowed
#define REQUEST                                                                              \
    call, american, spot, strike, expiry, rate, dividend_yield, volatility, bermudan, table, \
        exercise_dates, varying, events, escrowed

#define MAX_DEVIATION 20.0
#define MAX_GROWTH 100.0
#define LEAST_EXPIRY 1e-280

#define INDEX(position) ((i64)(varying >> (position) & 1) * row)

typedef struct {
    double unit, sign, spot, strike, expiry, rate, dividend_yield, volatility;
    double payout;  // what exercise pays now, in money, even if that is negative
    int american, bermudan, has_boundary, escrowed, events;
    GLOBAL const double *table;
    GLOBAL const uchar *exercise_dates;
} Terms;

FUNCTION Terms terms_at(REQUEST_ARGUMENTS, int row) {
    Terms terms;
    terms.sign = call[INDEX(0)] ? 1 : -1;
    terms.american = american[INDEX(1)];
    terms.unit = larger(larger(spot[INDEX(2)], strike[INDEX(3)]), 1e-300);
    terms.spot = spot[INDEX(2)] / terms.unit;
    terms.strike = strike[INDEX(3)] / terms.unit;
    terms.payout = terms.sign * (spot[INDEX(2)] - strike[INDEX(3)]);
    terms.expiry = expiry[INDEX(4)];
    terms.rate = rate[INDEX(5)];
    terms.dividend_yield = dividend_yield[INDEX(6)];
    terms.volatility = volatility[INDEX(7)];
    terms.bermudan = events > 0 ? bermudan[INDEX(8)] : 0;
    terms.table = table + 2 * INDEX(9) * events;
    terms.exercise_dates = exercise_dates + INDEX(10) * events;
    terms.events = events;
    terms.escrowed = escrowed;
    double earned = terms.sign > 0 ? terms.dividend_yield : terms.rate;
    double forgone = terms.sign > 0 ? terms.rate : terms.dividend_yield;
    terms.has_boundary = terms.american && earned > smaller(forgone, 0);
    return terms;
}

FUNCTION double carry_of(Terms terms) { return terms.rate - terms.dividend_yield; }

FUNCTION int fits_a_tree(Terms terms) {
    double growth = larger(magnitude(terms.rate), magnitude(terms.dividend_yield)) * terms.expiry;
    double deviation = terms.volatility * sqrt(terms.expiry);
    return terms.expiry >= LEAST_EXPIRY && deviation <= MAX_DEVIATION && growth <= MAX_GROWTH;
}
