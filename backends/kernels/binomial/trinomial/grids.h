// Places the nodes of each stretch. Its host version, grids.py in
// workloads/binomial/tolerance/trees/, explains it and its constants. Change the two together.

#define BASE_GAP 1e-4
#define LEAST_SPACING 4e-9
#define WIDEST_FOR_ROUNDING 0.25
#define MARGIN 4
#define LEAST_FEATURE 1e-9
#define LEAST_SPOT 1e-9

typedef struct {
    double lowest, gap, step, probability, drift;
    double escrow;  // the dividends held apart from the spot, just before the end
    int nodes, steps;
} Grid;

// What holds for a whole tree, and sums over its dividends that change as each is passed.
typedef struct {
    Date today;
    double risky;  // the part of the spot that moves on the tree
    double start;  // the same, but not 0
    double largest_delta, lowest_feature, log_strike, deviations, fineness;
    double escrow;                 // the present value of the escrowed dividends passed
    double low_shares, high_shares;  // what those not passed take from the window's two edges
    int level;
} Tree;

FUNCTION double reach(Terms terms, Tree tree, double years) {
    return terms.volatility * (tree.deviations * sqrt(years) + terms.volatility * years / 2);
}

FUNCTION double lowest_strike(Terms terms) {
    double ratio = terms.rate * terms.dividend_yield > 0 ? terms.rate / terms.dividend_yield : 1;
    double strike = terms.has_boundary ? terms.strike * smaller(ratio, 1) : terms.strike;
    return strike * exp(-larger(carry_of(terms) * terms.expiry, 0));
}

FUNCTION Tree plant_tree(Terms terms, int level) {
    Tree tree;
    tree.level = level;
    tree.deviations = 5 + level / 8.0;
    tree.fineness = (1 << level / 2) * (level % 2 ? 1.4142135623730951 : 1);
    tree.log_strike = log(larger(terms.strike, LEAST_FEATURE));
    tree.largest_delta = exp(larger(-terms.dividend_yield * terms.expiry, 0));
    tree.escrow = tree.low_shares = tree.high_shares = 0;

    double due = 0, lowest = smaller(lowest_strike(terms), 1);
    int left = terms.events;
    for (double time = terms.expiry; time > 0; time = latest_date(terms, &left)) {
        double dividend = pass_events(terms, &left, time).dividend;
        if (dividend == 0) continue;
        double present_value = dividend / exp(carry_of(terms) * time);
        if (terms.escrowed) due += present_value;
        else lowest = smaller(lowest, present_value);
    }
    tree.lowest_feature = larger(lowest, LEAST_FEATURE);
    tree.today = pass_events(terms, &left, 0);
    tree.risky = larger(terms.spot - tree.today.dividend - due, 0);
    tree.start = larger(tree.risky, LEAST_SPOT / tree.largest_delta);

    left = terms.escrowed ? 0 : terms.events;
    for (double time = terms.expiry; time > 0; time = latest_date(terms, &left)) {
        double dividend = pass_events(terms, &left, time).dividend;
        if (dividend == 0) continue;
        double forward = carry_of(terms) * time, spread = reach(terms, tree, time);
        tree.low_shares += smaller(dividend / exp(forward - spread), tree.start);
        tree.high_shares += smaller(dividend / exp(forward + spread), tree.start);
    }
    return tree;
}

// Returns the grid of the next stretch back, and takes the dividend at its end out of the sums.
FUNCTION Grid next_grid(Terms terms, Tree *tree, Stretch stretch) {
    Grid grid;
    double forward = carry_of(terms) * stretch.end, spread = reach(terms, *tree, stretch.end);
    double fall = exp(forward - spread), rise = exp(forward + spread);
    grid.escrow = 0;
    if (terms.escrowed) {
        double growth = exp(forward);
        tree->escrow += stretch.date.dividend / growth;
        grid.escrow = tree->escrow * growth;
    } else {
        tree->low_shares -= smaller(stretch.date.dividend / fall, tree->start);
        tree->high_shares -= smaller(stretch.date.dividend / rise, tree->start);
    }
    double straight = exp(forward - reach(terms, *tree, terms.expiry - stretch.start));
    double least = smaller(tree->lowest_feature * straight, tree->start * fall) / 4;
    double low = log(larger(fall * (tree->start - tree->low_shares), least));
    double top = larger(rise * (tree->start - tree->high_shares), 2 * least), high = log(top);

    grid.steps = stretch.steps << tree->level;
    grid.step = (stretch.end - stretch.start) / grid.steps;
    double deviation = terms.volatility * sqrt(grid.step);
    double least_gap = BASE_GAP * terms.volatility * sqrt(terms.expiry);
    grid.gap = larger((high - low) / BASE_NODES, least_gap) / tree->fineness;
    grid.gap = larger(grid.gap, within(LEAST_SPACING / top, LEAST_SPACING, WIDEST_FOR_ROUNDING));
    grid.gap = larger(grid.gap, 1.7320508075688772 * deviation);
    grid.probability = squared(deviation / grid.gap) / 2;
    grid.drift = carry_of(terms) * grid.step -
                 log1p(4 * grid.probability * squared(sinh(grid.gap / 2)));
    double anchor = tree->log_strike + grid.gap / 2;
    double first = floor((low - anchor) / grid.gap), last = ceil((high - anchor) / grid.gap);
    int inner = (int)(last - first) + 2 * MARGIN - 1;
    grid.nodes = (inner + NODE_MULTIPLE - 1) / NODE_MULTIPLE * NODE_MULTIPLE + 2;
    grid.lowest = anchor + (first - MARGIN) * grid.gap;
    return grid;
}
