// Values a European put as the discounted mean of its payoff over the last row. The
// binomial weights come from their ratios, starting with 1 at the likeliest node, and
// are divided by their sum at the end, so nothing overflows. On a smooth lattice the last row is
// one step earlier, and holds Black-Scholes values.

#define NEGLIGIBLE_WEIGHT REAL(REAL_BYTES == 8 ? 1e-18f : 1e-10f)

// The weight of `ups + 1` up moves over that of `ups`, as a fraction.
FUNCTION real ratio_numerator(int ups, int steps, real tilt) {
    return MULTIPLY_ADD((real)(steps - ups), tilt, 0.5f * (real)(steps - ups));
}
FUNCTION real ratio_denominator(int ups, real tilt) {
    return MULTIPLY_ADD((real)(ups + 1), -tilt, 0.5f * (real)(ups + 1));
}

FUNCTION real mean_payoff(Lattice lattice, int steps) {
    real tilt = lattice.tilt, negligible = NEGLIGIBLE_WEIGHT * exp(-log_growth(lattice, steps));
    int likeliest = min((int)((steps + 1) * (0.5f + tilt)), steps), ups = likeliest;
    // The way up only finds where to start, so float32 will do.
    float odds = (float)((0.5f + tilt) / (0.5f - tilt)), rough = 1, least = fmax((float)negligible, 1e-37f);
    for (; ups < steps; ups++) {
        float next = rough * (odds * (float)(steps - ups) / (float)(ups + 1));
        if (!(next > least)) break;
        rough = next;
    }
    real weight = rough;

    // Going down, the payoff follows a recurrence that damps its rounding errors.
    real centre = MULTIPLY_ADD((real)steps, lattice.drift, lattice.log_moneyness);
    centre += lattice.last_deviation > 0 ? lattice.last_growth : 0;
    real near = strike_reach(lattice);
    real fall = -expm1(-2 * lattice.spread), paid = 0, sum = 0, total_weight = 0;
    for (; ups >= likeliest || weight > negligible; ups--) {
        real log_spot = MULTIPLY_ADD((real)(2 * ups - steps), lattice.spread, centre);
        paid = paid > 0 ? MULTIPLY_ADD(1 - paid, fall, paid) : payoff(log_spot);
        real crossing = fabs(log_spot) < near ? crossing_value(log_spot, lattice.last_deviation) : 0;
        sum = MULTIPLY_ADD(weight, paid + crossing, sum);
        total_weight += weight;
        if (ups == 0) break;
        weight *= ratio_denominator(ups - 1, tilt) / ratio_numerator(ups - 1, steps, tilt);
    }
    return sum / total_weight;
}

FUNCTION real european_value(Lattice lattice, int steps) {
    int left = steps - (lattice.last_deviation > 0);
    real interest = lattice.rate * left + (left < steps ? lattice.last_rate : 0);
    return exp(-interest) * mean_payoff(lattice, left);
}
