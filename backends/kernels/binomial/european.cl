// Values a European put as the discounted mean of its payoff over the last row: one thread an
// option. The binomial weights come from their ratios, starting with 1 at the likeliest node, and
// are divided by their sum at the end, so nothing overflows.

#define NEGLIGIBLE_WEIGHT REAL(REAL_BYTES == 8 ? 1e-18f : 1e-10f)

// The weight of `ups + 1` up moves over that of `ups`, as a fraction.
FUNCTION real ratio_numerator(int ups, int steps, real tilt) {
    return MULTIPLY_ADD((real)(steps - ups), tilt, 0.5f * (real)(steps - ups));
}
FUNCTION real ratio_denominator(int ups, real tilt) {
    return MULTIPLY_ADD((real)(ups + 1), -tilt, 0.5f * (real)(ups + 1));
}

FUNCTION real mean_payoff(Lattice lattice, int steps) {
    real tilt = lattice.tilt, weight = 1;
    real negligible = NEGLIGIBLE_WEIGHT * exp(-log_growth(lattice, steps));
    int likeliest = min((int)((steps + 1) * (0.5f + tilt)), steps), ups = likeliest;
    for (; ups < steps; ups++) {
        real next = weight * (ratio_numerator(ups, steps, tilt) / ratio_denominator(ups, tilt));
        if (!(next > negligible)) break;
        weight = next;
    }

    // Going down, the payoff follows a recurrence that damps its rounding errors.
    real centre = MULTIPLY_ADD((real)steps, lattice.drift, lattice.log_moneyness);
    real fall = -expm1(-2 * lattice.spread), paid = 0, sum = 0, total_weight = 0;
    for (; ups >= likeliest || weight > negligible; ups--) {
        paid = paid > 0 ? MULTIPLY_ADD(1 - paid, fall, paid)
                        : payoff(MULTIPLY_ADD((real)(2 * ups - steps), lattice.spread, centre));
        sum = MULTIPLY_ADD(weight, paid, sum);
        total_weight += weight;
        if (ups == 0) break;
        weight *= ratio_denominator(ups - 1, tilt) / ratio_numerator(ups - 1, steps, tilt);
    }
    return sum / total_weight;
}

KERNEL value_european(VALUING_ARGUMENTS) {
    FOR_EACH_ITEM(slot, count) {
        int row = ROW_IN_SLOT(slot);
        if (row < 0) continue;
        Lattice lattice = lattices[row];
        values[row] = exp(-lattice.rate * steps) * mean_payoff(lattice, steps);
    }
}
