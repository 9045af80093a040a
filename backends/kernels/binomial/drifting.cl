// Rolls back any American put: one work group an option, with a barrier after each step.
//
// The band holds `2 * radius + 2` nodes, and moves with the mean path, so drift costs nothing.
// Two copies of it lie in global scratch, each with a node of value 0 at either end. Every node
// is computed the same way whichever thread gets it.

// The mean path's up moves after `t` steps. In fixed point, it never gains more than one a step.
FUNCTION int mean_ups(int t, int scaled_probability) {
    return (int)((i64)t * scaled_probability >> 24);
}

// Written so that float32 rounds the small changes, not the weights.
FUNCTION real continuation(real down, real up, real tilt, real strike_loss) {
    real gain = MULTIPLY_ADD(tilt, up - down, 0.5f * (up - down));
    return down + MULTIPLY_ADD(-strike_loss, down + gain, gain);
}

// The spot at a node is that on the mean path times a factor from a table, unless the band spans
// more than this in logs, when one of the two might overflow.
#define MAX_TABLE_SPAN 80
// Below this log of the spot the payoff rounds to 1.
#define WORTHLESS_STOCK (-40)

KERNEL value_drifting(VALUING_ARGUMENTS, int radius, GLOBAL real *scratch) {
    int width = 2 * radius + 2;
    for (int slot = GROUP_IN_GRID; slot < count; slot += GRID_SIZE) {
        int row = ROW_IN_SLOT(slot);
        if (row < 0) continue;
        GLOBAL real *factors = scratch + (i64)GROUP_IN_GRID * (3 * width + 4);
        GLOBAL real *bands = factors + width + 1;
        Lattice lattice = lattices[row];
        real strike_loss = -expm1(-lattice.rate), gap = 2 * lattice.spread;
        int scaled_probability = (int)((0.5f + lattice.tilt) * (1 << 24));
        int steep = gap * width > MAX_TABLE_SPAN;

        for (int i = THREAD_IN_GROUP - 1; i <= width; i += GROUP_SIZE)
            bands[i] = bands[width + 2 + i] = 0;
        for (int i = THREAD_IN_GROUP; i < width; i += GROUP_SIZE)
            factors[i] = exp((i - radius) * gap);

        for (int t = steps; t >= 0; t--) {
            GLOBAL_BARRIER();
            int ups = mean_ups(t, scaled_probability);
            int shift = ups - mean_ups(t + 1, scaled_probability);
            GLOBAL real *RESTRICT now = bands + (t & 1) * (width + 2);
            GLOBAL const real *RESTRICT later = bands + (~t & 1) * (width + 2) + shift;
            real centre = MULTIPLY_ADD((real)(2 * ups - t), lattice.spread,
                                       MULTIPLY_ADD((real)t, lattice.drift, lattice.log_moneyness));
            if (steep) {
                for (int i = THREAD_IN_GROUP; i < width; i += GROUP_SIZE) {
                    real log_spot = MULTIPLY_ADD((real)(i - radius), gap, centre);
                    real paid = log_spot < WORTHLESS_STOCK ? 1 : payoff(log_spot);
                    real held = continuation(later[i], later[i + 1], lattice.tilt, strike_loss);
                    now[i] = LARGER(held, paid);
                }
            } else {
                real spot = exp(centre);
                for (int i = THREAD_IN_GROUP; i < width; i += GROUP_SIZE) {
                    real paid = MULTIPLY_ADD(-spot, factors[i], REAL(1));
                    real held = continuation(later[i], later[i + 1], lattice.tilt, strike_loss);
                    now[i] = LARGER(held, paid);
                }
            }
        }
        GLOBAL_BARRIER();
        if (THREAD_IN_GROUP == 0) values[row] = bands[radius];
        GLOBAL_BARRIER();
    }
}
