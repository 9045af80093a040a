// A row of nodes to be swept back some steps, as `Stretches` in core/binomial.py describes it.
//
// A row holds each value less `sign * (spot + cash - strike)`. That is a straight line in the spot,
// so a step back is
//
//     U(j) = max(0, down * U(below) + up * U(above) + stock_gain * spot(j) + fixed_gain)
//
// with the spots of the given row, and two gains that depend on the step alone: three multiply-adds
// and a sign test a node. A pass takes two steps, half a node down and then up again.

typedef struct {
    real log_spot, drift, spread, tilt, rate, sign, strike, cash, growth;
    real steps;
    real tiles;  // in the row
    real side;   // which of the slot's two rows it is
} Stretch;

// Slot i has stretch i, and `sides` rows of `width` nodes.
#define SWEEPING_ARGUMENTS \
    GLOBAL const Stretch *stretches, int count, GLOBAL real *nodes, int width, int sides

FUNCTION GLOBAL real *row_of(GLOBAL real *nodes, int width, int sides, int slot, int side) {
    return nodes + ((i64)slot * sides + side) * width;
}

// For a GPU, a row has the first node of every tile, then the second, and so on. So threads that
// each work through a tile touch neighbouring addresses. A CPU wants the nodes in order.
FUNCTION int place_of(unsigned node, unsigned width) {
    return INTERLEAVED ? node % TILE * (width / TILE) + node / TILE : node;
}

typedef struct {
    Step step;
    real rise, fall;  // the ratio of neighbouring spots less 1, and its inverse
    real stock_gain[2], fixed_gain[2];  // for the two steps of the coming pass
    real stock_change, fixed_factor, fixed_change;  // from pass to pass
} Sweep;

FUNCTION Sweep sweep_of(Stretch stretch) {
    Sweep sweep;
    Step step = sweep.step = step_of(stretch.spread, stretch.tilt, stretch.rate);
    sweep.rise = expm1(2 * stretch.spread);
    sweep.fall = 1 / (1 + sweep.rise);

    real drifted = expm1(stretch.drift);
    real stock = stretch.sign * MULTIPLY_ADD(1 - step.stock_loss, drifted, -step.stock_loss);
    sweep.stock_change = expm1(-2 * stretch.drift);
    sweep.stock_gain[0] = stock * exp(-stretch.drift - stretch.spread);
    sweep.stock_gain[1] = MULTIPLY_ADD(stock, sweep.stock_change, stock);

    real strike = stretch.sign * stretch.strike * step.strike_loss, cash = 0, shrunk = 1;
    if (stretch.cash > 0 && stretch.growth != stretch.rate) {
        cash = stretch.sign * stretch.cash * expm1(stretch.growth - stretch.rate);
        shrunk = exp(-stretch.growth);
    }
    sweep.fixed_factor = shrunk * shrunk;
    sweep.fixed_change = MULTIPLY_ADD(-strike, sweep.fixed_factor, strike);
    sweep.fixed_gain[0] = MULTIPLY_ADD(cash, shrunk, strike);
    sweep.fixed_gain[1] = MULTIPLY_ADD(cash, sweep.fixed_factor, strike);
    return sweep;
}

FUNCTION real grown(real amount, real share) { return MULTIPLY_ADD(amount, share, amount); }

FUNCTION void end_pass(Sweep *sweep) {
    sweep->stock_gain[0] = grown(sweep->stock_gain[0], sweep->stock_change);
    sweep->stock_gain[1] = grown(sweep->stock_gain[1], sweep->stock_change);
    sweep->fixed_gain[0] = MULTIPLY_ADD(sweep->fixed_gain[0], sweep->fixed_factor, sweep->fixed_change);
    sweep->fixed_gain[1] = MULTIPLY_ADD(sweep->fixed_gain[1], sweep->fixed_factor, sweep->fixed_change);
}

// The spot of a tile's first node. Each further one is `grown` from the last, in every kernel.
FUNCTION real first_spot(Stretch stretch, int tile) {
    return exp(MULTIPLY_ADD((real)(2 * TILE * tile), stretch.spread, stretch.log_spot));
}

// The node beyond `edge`, on the straight line from `inner`.
#define BEYOND(edge, inner, ratio) MULTIPLY_ADD((edge) - (inner), ratio, edge)
