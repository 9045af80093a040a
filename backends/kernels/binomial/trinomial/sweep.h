// Rolls a row of time values back over a stretch. Its host version, sweep.py in
// workloads/binomial/tolerance/trees/, explains it and its constant. Change the two together.

#define FASTEST_DRIFT 1.2

// A team's memory. A step reads `values`, writes `spare`, and exchanges the two.
typedef struct {
    GLOBAL double *values, *spare;
    GLOBAL double *spots;  // at the end of the stretch
} Scratch;

typedef struct {
    double side, middle, bottom_up, top_down, discount;  // the weights of children
    double on_spot, fixed;  // the income forgone in this step is on_spot * spots[node] + fixed
    double gap, strength;
    double closing;  // 1 in the step that reaches a date, and otherwise 0
    int first, end;  // the inner nodes that must be tested for exercise
} Step;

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

// Returns the lanes whose value if held is from -1/2 to 3 times the income.
FUNCTION mask beside_boundary(Nodes n) {
    return vector_abs(n.held - 1.25 * n.income) < 1.75 * n.income;
}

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

FUNCTION void hold(Scratch scratch, Step step, int first, int end) {
    FOR_EACH_VECTOR(node, first, end)
        STORE_VECTOR(scratch.spare + node, nodes_at(scratch, step, node).held);
}

// The first loop only notes which vectors hold a boundary. A branch there would double its time.
FUNCTION void hold_or_exercise(Scratch scratch, Step step) {
    vector first = (vector)(double)step.end, last = (vector)0;
    vector index = (vector)(double)(step.first + MEMBER * LANES);
    FOR_EACH_VECTOR(node, step.first, step.end) {
        Nodes n = nodes_at(scratch, step, node);
        STORE_VECTOR(scratch.spare + node, vector_max(n.held, (vector)0));
        mask beside = beside_boundary(n);
        first = vector_select(beside, vector_min(first, index), first);
        last = vector_select(beside, index, last);
        index += (double)(TEAM_SIZE * LANES);
    }
    int highest = (int)-least_lane(-last);
    for (int node = (int)least_lane(first); node <= highest; node += TEAM_SIZE * LANES) {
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
    if (has_boundary) hold_or_exercise(scratch, step);
    hold(scratch, step, 1, step.first);
    hold(scratch, step, step.end, nodes - 1);
}

// Sets the nodes to test. A CPU saves a fifth of its time by leaving out the vectors that stay out
// of the money by several steps' income. A GPU's threads would only wait for each other.
FUNCTION void choose_tested_nodes(Terms terms, Grid grid, Step *step) {
    double margin = 8 * (magnitude(terms.rate) + magnitude(terms.dividend_yield)) * grid.step;
    step->first = 1;
    step->end = terms.has_boundary ? grid.nodes - 1 : 1;
    if (COOPERATIVE || !terms.has_boundary || margin > 0.5 || grid.escrow > 0) return;
    margin += larger(-terms.sign * grid.drift, 0) * grid.steps;
    double limit = log(larger(terms.strike, 1e-300)) - terms.sign * margin;
    double vectors = within((limit - grid.lowest) / grid.gap - 1, 0, grid.nodes - 2) / LANES;
    if (terms.sign > 0) step->first = 1 + LANES * (int)vectors;
    else step->end = 1 + LANES * (int)ceil(vectors);
}

// Returns the row at the start of the stretch.
FUNCTION Row sweep(Terms terms, Grid grid, int from_date, Scratch *scratch) {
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
    choose_tested_nodes(terms, grid, &step);
    double on_escrow = step.on_spot * grid.escrow, on_strike = terms.sign * terms.strike * interest;
    double spot_decay = exp(-grid.drift), escrow_decay = exp(-carry_of(terms) * grid.step);
    int left = grid.steps;
    do {  // PoCL miscompiles a loop of barriers that it thinks may be skipped
        step.on_spot *= spot_decay;
        on_escrow *= escrow_decay;
        step.fixed = on_strike + on_escrow;
        step.closing = from_date && left == 1;
        take_step(*scratch, step, grid.nodes, terms.has_boundary);
        GLOBAL double *written = scratch->spare;
        scratch->spare = scratch->values;
        scratch->values = written;
        TEAM_BARRIER();
    } while (--left > 0);
    Row row = {scratch->values, grid.lowest - grid.steps * grid.drift, grid.gap, grid.nodes,
               2 * grid.probability * grid.steps < 1};
    return row;
}
