// Rolls a row of time values back over a stretch. Its host version, sweep.py in
// workloads/binomial/tolerance/trees/, explains it and its constant. Change the two together.

#define FASTEST_DRIFT 0.3

// A team's memory. A step reads `values`, writes `spare`, and exchanges the two.
typedef struct {
    GLOBAL double *values, *spare;
    GLOBAL double *spots;  // at the end of the stretch
} Scratch;

typedef struct {
    double side, middle, bottom_up, top_down, discount;  // the weights of children
    double on_spot, fixed;  // the income forgone in this step is on_spot * spots[node] + fixed
    double gap, strength;
    double closing;  // 1 in the last step before the row is interpolated, and otherwise 0
} Step;

FUNCTION void exchange(Scratch *scratch) {
    GLOBAL double *values = scratch->spare;
    scratch->spare = scratch->values;
    scratch->values = values;
}

// A vector of nodes: their children, the income that holding forgoes, and the value if held.
typedef struct {
    vector below, later, above, spot, income, held;
} Nodes;

FUNCTION Nodes nodes_at(Scratch scratch, Step step, int node) {
    Nodes n;
    n.below = LOAD_VECTOR(scratch.values + node - 1);
    n.later = LOAD_VECTOR(scratch.values + node);
    n.above = LOAD_VECTOR(scratch.values + node + 1);
    n.spot = LOAD_VECTOR(scratch.spots + node);
    n.income = step.on_spot * n.spot + step.fixed;
    n.held = step.side * (n.below + n.above) + (step.middle * n.later - n.income);
    return n;
}

FUNCTION mask beside_boundary(Nodes n) { return vector_abs(n.held - 1.25 * n.income) < 1.75 * n.income; }

// Returns what to add to max(held, 0), in the lanes that are beside the boundary.
FUNCTION vector boundary_correction(Nodes n, Step step) {
    vector side = (n.above - n.below) / (vector_abs(n.above) + vector_abs(n.below) + 1e-300);
    vector distance = vector_sqrt(vector_abs(0.24 + 0.4 * n.held / n.income)) - 0.2;
    vector value = 3.0 * n.income * distance * distance, slope = step.on_spot * step.gap * n.spot;
    vector skew = 2.0 * (value - n.later) - side * slope * (1.0 + distance);
    value += skew * (distance * (1.0 - distance) / ((1.0 + distance) * (1.0 + 2.0 * distance)));
    vector extra = vector_max(value, (vector)0) - vector_max(n.held, (vector)0);
    extra += step.closing * n.income * distance * (distance - 1.0) * (distance - 0.5);
    return step.strength * side * side * extra;
}

// Takes a step of the inner nodes. The first loop only notes the range of vectors that hold a
// boundary, because a branch on a vector's lanes would double its time.
FUNCTION void step_with_exercise(Scratch scratch, Step step, int nodes) {
    vector first = (vector)(double)nodes, last = (vector)0, index = (vector)(1.0 + MEMBER * LANES);
    FOR_EACH_VECTOR(node, 1, nodes - 1) {
        Nodes n = nodes_at(scratch, step, node);
        STORE_VECTOR(scratch.spare + node, vector_max(n.held, (vector)0));
        mask beside = beside_boundary(n);
        first = vector_select(beside, vector_min(first, index), first);
        last = vector_select(beside, index, last);
        index += (double)(TEAM_SIZE * LANES);
    }
    for (int node = (int)least_lane(first), end = (int)-least_lane(-last); node <= end; node += TEAM_SIZE * LANES) {
        Nodes n = nodes_at(scratch, step, node);
        mask beside = beside_boundary(n);
        if (!any_lane(beside)) continue;
        vector extra = vector_select(beside, boundary_correction(n, step), (vector)0);
        STORE_VECTOR(scratch.spare + node, vector_max(n.held, (vector)0) + extra);
    }
}

FUNCTION double edge_value(Scratch scratch, Step step, int edge, int inner, double weight) {
    double mean = (step.discount - weight) * scratch.values[edge] + weight * scratch.values[inner];
    return mean - (step.on_spot * scratch.spots[edge] + step.fixed);
}

FUNCTION void take_step(Scratch scratch, Step step, int nodes, int has_boundary) {
    if (MEMBER == TEAM_SIZE - 1) {
        double bottom = edge_value(scratch, step, 0, 1, step.bottom_up);
        double top = edge_value(scratch, step, nodes - 1, nodes - 2, step.top_down);
        scratch.spare[0] = has_boundary ? larger(bottom, 0) : bottom;
        scratch.spare[nodes - 1] = has_boundary ? larger(top, 0) : top;
    }
    if (has_boundary) {
        step_with_exercise(scratch, step, nodes);
    } else {
        FOR_EACH_VECTOR(node, 1, nodes - 1)
            STORE_VECTOR(scratch.spare + node, nodes_at(scratch, step, node).held);
    }
}

// Returns the row at the start of the stretch.
FUNCTION Row sweep(Terms terms, Grid grid, int continues, Scratch *scratch) {
    Step step;
    double interest = expm1(-terms.rate * grid.step), rise = expm1(grid.gap);
    step.discount = 1 + interest;
    step.side = step.discount * grid.probability;
    step.middle = step.discount - 2 * step.side;
    step.bottom_up = step.side * rise / (1 + rise);
    step.top_down = -step.side * rise;
    step.gap = grid.gap;
    step.strength = 1 / (1 + squared(squared(grid.drift / grid.gap / FASTEST_DRIFT)));
    step.on_spot = -terms.sign * expm1(-terms.dividend_yield * grid.step);
    double on_escrow = step.on_spot * grid.escrow, on_strike = terms.sign * terms.strike * interest;
    double spot_decay = exp(-grid.drift), escrow_decay = exp(-carry_of(terms) * grid.step);
    for (int done = 0; done < grid.steps; done++) {
        step.on_spot *= spot_decay;
        on_escrow *= escrow_decay;
        step.fixed = on_strike + on_escrow;
        step.closing = continues && done == grid.steps - 1;
        take_step(*scratch, step, grid.nodes, terms.has_boundary);
        exchange(scratch);
        TEAM_BARRIER();
    }
    Row row = {scratch->values, grid.lowest - grid.steps * grid.drift, grid.gap, grid.nodes};
    return row;
}
