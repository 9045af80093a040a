// The fast way to roll back an American put whose lattice has no drift.
//
// A node's level is its up moves less its down moves; its payoff depends on the level alone. We
// roll back the time value, which is the value less the payoff. It is 0 at expiry, and then
//
//     U(level) = max(0, down * U(level - 1) + up * U(level + 1) + source(level))
//
// where the source is what waiting one step gains on the payoff. That is two multiply-adds and a
// sign test a node, and in float32 the rounding is relative to the time value, which is small.
//
// Outside a window of levels, which routes.cl chooses, the time value is taken to be 0.

typedef struct {
    int bottom;  // even
    int top;
} Window;

// The even levels that a kernel must hold, so that the odd level above the last is outside.
FUNCTION int nodes_in(Window window) { return (window.top - window.bottom + 3) / 2; }

// One step's weights, as offsets from 1/2 so that float32 holds them accurately.
typedef struct {
    real down, up;
    real strike_loss;  // 1 - the discount factor
    real stock_loss;   // 1 - the discounted growth of the spot
} Step;

FUNCTION Step step_of(Lattice lattice) {
    real loss = -expm1(-lattice.rate);
    real rise = expm1(lattice.spread), fall = rise / (1 + rise);
    Step step;
    step.down = -lattice.tilt - loss * (0.5f - lattice.tilt);
    step.up = lattice.tilt - loss * (0.5f + lattice.tilt);
    step.strike_loss = loss;
    step.stock_loss = loss - (1 - loss) * (0.5f * rise * fall + lattice.tilt * (rise + fall));
    return step;
}

// The two levels either side of the strike, where the payoff bends, have sources of their own.
typedef struct {
    int level;  // the highest in the money
    real extra;  // what that level gains, beyond the rule for the levels below
    real above;  // the source one level up
} Kink;

FUNCTION Kink kink_of(Lattice lattice, Step step, Window window) {
    real strike_level = -lattice.log_moneyness / lattice.spread;
    real level = floor(fmin(fmax(strike_level, (real)(window.bottom - 2)), (real)(window.top + 1)));
    real log_spot = MULTIPLY_ADD(level, lattice.spread, lattice.log_moneyness);
    Kink kink;
    kink.level = (int)level;
    kink.extra = (0.5f + step.up) * expm1(log_spot + lattice.spread);
    kink.above = (0.5f + step.down) * -expm1(log_spot);
    return kink;
}

// Minus infinity outside the window pins those nodes to 0, so a kernel may run over any range of
// levels that covers the window, and get the same bits.
FUNCTION real source_at(int level, Lattice lattice, Step step, Window window, Kink kink) {
    if (level < window.bottom || level > window.top) return -INFINITY;
    if (level > kink.level) return level == kink.level + 1 ? kink.above : 0;
    real spot = exp(MULTIPLY_ADD((real)level, lattice.spread, lattice.log_moneyness));
    real source = MULTIPLY_ADD(step.stock_loss, spot, -step.strike_loss);
    return level == kink.level ? source + kink.extra : source;
}

// A pass takes two steps, from even levels to even levels. An odd count starts with one more.
FUNCTION real before_passes(real source, int steps) { return steps & 1 ? LARGER(source, 0) : 0; }

// The weight for the next pass. Rounding it the same way a thousand times would cost float32 two
// digits, so the error is carried over to the next pass instead.
FUNCTION real next_weight(real offset, real *carried) {
#if REAL_BYTES == 8
    return 0.5f + offset;
#else
    real wanted = offset + *carried, weight = 0.5f + wanted;
    *carried = wanted - (weight - 0.5f);
    return weight;
#endif
}

// What waiting is worth at a node, before the choice to exercise. For scalars and vectors.
#define WAITING(down, below, up, above, source) \
    MULTIPLY_ADD(down, below, MULTIPLY_ADD(up, above, source))

FUNCTION real value_at_root(Lattice lattice, real time_value) {
    return payoff(lattice.log_moneyness) + (time_value > 1e-37f ? time_value : 0);
}
