// Values an option on one tree. Its host version, rollback.py in
// workloads/binomial/tolerance/trees/, explains it and its constants. Change the two together.

#define STEPS_PER_CROSSING 16
#define STILL 1e-5
#define NODE_ROUNDING 2e-13

typedef struct {
    double time_value, delta, gamma, theta, work;
} Outcome;

// Applies today's events to the reading at the root.
FUNCTION Outcome settle(Terms terms, Tree tree, Reading root) {
    double sign = terms.sign, spot = larger(terms.spot - tree.today.dividend, 0);
    int exercised = (terms.has_boundary || tree.today.exercisable) && root.value <= 0;
    double value = exercised ? 0 : root.value + root.slope * (tree.risky - tree.start);
    value += sign * (spot - terms.spot);
    int at_once = terms.american && value < 0;
    exercised |= at_once;
    double delta = exercised ? sign : root.slope + sign, gamma = exercised ? 0 : root.curvature;
    double price = value + sign * (terms.spot - terms.strike);
    double theta = terms.rate * price - carry_of(terms) * spot * delta -
                   squared(terms.volatility * tree.risky) * gamma / 2;
    int moves = at_once || tree.today.dividend <= terms.spot;
    Outcome outcome = {at_once ? 0 : value, delta * moves, gamma * moves, exercised ? 0 : theta, 0};
    return outcome;
}

// The stretches are those of `planned`, which `terms` may differ from by a bump.
FUNCTION Outcome roll_back(Terms planned, Terms terms, int level, Scratch scratch) {
    Tree tree = plant_tree(terms, level);
    Cursor cursor = at_expiry(planned);
    Row row = {scratch.values, 0, 0, 0, 0};
    double work = 0;
    do {
        Stretch stretch = next_stretch(terms, &cursor);
        Grid grid = next_grid(terms, &tree, stretch);
        cross_date(terms, tree, stretch, grid, row, scratch);
        row = sweep(terms, grid, stretch.from_date, &scratch);
        work += (double)grid.nodes * (grid.steps + STEPS_PER_CROSSING);
    } while (cursor.time > 0);

    Reading root = read_root(row, tree.start, terms.has_boundary);
    double second_difference = magnitude(root.curvature) * squared(tree.start * row.gap);
    int still = tree.start * terms.volatility * sqrt(terms.expiry) < STILL;
    if (still && second_difference <= NODE_ROUNDING * (magnitude(root.value) + tree.start))
        root.curvature = 0;
    Outcome outcome = settle(terms, tree, root);
    outcome.work = work;
    return outcome;
}
