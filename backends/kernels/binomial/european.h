// Values a European put as the discounted mean of its payoff over the last row. The binomial
// weights come from their ratios, with about 1 at the likeliest node, and are divided by their sum
// at the end, so nothing overflows. On a smooth lattice the last row is one step earlier, and holds
// Black-Scholes values.

#define NEGLIGIBLE_WEIGHT REAL(REAL_BYTES == 8 ? 1e-16f : 1e-10f)

// A node of the last row. The counts are reals, since converting integers is slow on a GPU.
typedef struct {
    real ups, downs, weight;
} Outcome;

// The highest that matters. Only its place counts, so float32 will do to find it.
FUNCTION Outcome highest_outcome(real tilt, int steps, int likeliest, real negligible) {
    float odds = (float)((0.5f + tilt) / (0.5f - tilt)), least = fmax((float)negligible, 1e-37f);
    float ups = likeliest, downs = steps - likeliest, weight = 1;
    for (; downs > 0; ups++, downs--) {
        float next = weight * (odds * downs / (ups + 1));
        if (!(next > least)) break;
        weight = next;
    }
    Outcome highest = {ups, downs, weight};
    return highest;
}

FUNCTION Outcome next_lower(Outcome at, real tilt) {
    Outcome lower = {at.ups - 1, at.downs + 1, 0};
    real more = MULTIPLY_ADD(at.ups, -tilt, 0.5f * at.ups);
    real less = MULTIPLY_ADD(lower.downs, tilt, 0.5f * lower.downs);
    if (at.ups > 0) lower.weight = at.weight * (more / less);
    return lower;
}

FUNCTION real mean_payoff(Lattice lattice, int steps) {
    real tilt = lattice.tilt, negligible = NEGLIGIBLE_WEIGHT * exp(-log_growth(lattice, steps));
    int likeliest = min((int)((steps + 1) * (0.5f + tilt)), steps);
    real centre = MULTIPLY_ADD((real)steps, lattice.drift, lattice.log_moneyness);
    centre += lattice.last_deviation > 0 ? lattice.last_growth : 0;
    real mode = likeliest, near = strike_reach(lattice), fall = -expm1(-2 * lattice.spread);
    real sum = 0, total_weight = 0, paid = 0;
    Outcome at = highest_outcome(tilt, steps, likeliest, negligible);

    // Three loops, above the strike, near it and below it, so that the threads of a warp do the
    // slow part together.
#define MATTERS (at.ups >= mode || at.weight > negligible)
#define LOG_SPOT MULTIPLY_ADD(at.ups - at.downs, lattice.spread, centre)
    for (; MATTERS && LOG_SPOT >= near; at = next_lower(at, tilt)) total_weight += at.weight;
    for (; MATTERS && (paid == 0 || LOG_SPOT > -near); at = next_lower(at, tilt)) {
        paid = payoff(LOG_SPOT);
        real crossing = near > 0 ? crossing_value(LOG_SPOT, lattice.last_deviation) : 0;
        sum = MULTIPLY_ADD(at.weight, paid + crossing, sum);
        total_weight += at.weight;
    }
    // Going down, the payoff follows a recurrence that damps its rounding errors.
    for (; MATTERS; at = next_lower(at, tilt)) {
        paid = MULTIPLY_ADD(1 - paid, fall, paid);
        sum = MULTIPLY_ADD(at.weight, paid, sum);
        total_weight += at.weight;
    }
    return sum / total_weight;
}

FUNCTION real european_value(Lattice lattice, int steps) {
    int left = steps - (lattice.last_deviation > 0);
    real interest = lattice.rate * left + (left < steps ? lattice.last_rate : 0);
    return exp(-interest) * mean_payoff(lattice, left);
}
