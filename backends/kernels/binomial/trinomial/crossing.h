// Fills the row at the end of a stretch, just before any events there. Its host version,
// crossing.py in workloads/binomial/tolerance/trees/, explains it. Change the two together.

// Returns what a dividend takes from each spot.
FUNCTION vector fall_of(Terms terms, Date date, vector spot) {
    return terms.escrowed ? (vector)date.dividend : vector_min((vector)date.dividend, spot);
}

FUNCTION int exercises_before_dividends(Terms terms) { return terms.american && terms.sign > 0; }

// Writes the spots, and to the spare row what holding gains over exercise at each.
FUNCTION void fill_gains(Terms terms, Tree tree, Stretch stretch, Grid grid, Row later,
                         Scratch scratch) {
    int expires = stretch.end == terms.expiry;
    Interpolation how = {{0}, {0}, 0, 0, 0, 0};
    if (!expires) how = interpolation_of(later, 2 + 2 * tree.largest_delta);
    FOR_EACH_VECTOR(node, 0, grid.nodes) {
        vector spot = vector_exp_in_range(grid.lowest + (lane_numbers() + (double)node) * grid.gap);
        vector fall = fall_of(terms, stretch.date, spot);
        vector after = terms.escrowed ? spot : spot - fall;
        vector held =
            expires ? terms.sign * (terms.strike - after) : interpolate(later, &how, after);
        STORE_VECTOR(scratch.spots + node, spot);
        STORE_VECTOR(scratch.spare + node, exercises_before_dividends(terms) ? held - fall : held);
    }
}

// Turns the gains into time values.
FUNCTION void fill_values(Terms terms, Date date, Grid grid, Scratch scratch) {
    int before = exercises_before_dividends(terms);
    int chooses = date.exercisable || (before && date.dividend > 0);
    FOR_EACH_VECTOR(node, 0, grid.nodes) {
        vector value = LOAD_VECTOR(scratch.spare + node);
        if (chooses) value = positive_part(scratch.spare, grid.nodes, node);
        if (!before) value -= terms.sign * fall_of(terms, date, LOAD_VECTOR(scratch.spots + node));
        STORE_VECTOR(scratch.values + node, value);
    }
}

// The kink at the spot that equals the dividend, below which the value is flat.
typedef struct {
    Cubic above;      // the value less that flat one, at the first node above the kink
    double distance;  // from the kink to that node
    int node;         // that node, or 0 if there is nothing to correct
} Floor;

FUNCTION Floor floor_at(Terms terms, double dividend, Grid grid, Scratch scratch) {
    Floor found = {{0, 0, 0, 0}, 0, 0};
    if (terms.escrowed || dividend <= scratch.spots[0]) return found;
    if (exercises_before_dividends(terms) && dividend > terms.strike) return found;
    double position = (log(dividend) - grid.lowest) / grid.gap;
    if (position < CLEARANCE || position >= grid.nodes - 1 - CLEARANCE) return found;
    int below = (int)position;
    GLOBAL const double *values = scratch.values + below, *spots = scratch.spots + below;
    double rises[4];
    for (int k = 0; k < 4; k++)
        rises[k] = (values[k + 1] - values[0]) + terms.sign * (spots[k + 1] - spots[0]);
    double before = 4 * (rises[0] + rises[2]) - 6 * rises[1] - rises[3];
    found.above = cubic_through(before, rises[0], rises[1], rises[2]);
    found.node = below + 1;
    found.distance = found.node - position;
    return found;
}

// `later` is the row just after the events. It is not read at expiry.
FUNCTION void cross_date(Terms terms, Tree tree, Stretch stretch, Grid grid, Row later,
                         Scratch scratch) {
    fill_gains(terms, tree, stretch, grid, later, scratch);
    TEAM_BARRIER();
    fill_values(terms, stretch.date, grid, scratch);
    TEAM_BARRIER();
    Floor kink = floor_at(terms, stretch.date.dividend, grid, scratch);
    TEAM_BARRIER();
    for (int k = MEMBER; k < (kink.node ? 3 : 0); k += TEAM_SIZE)
        scratch.values[kink.node + k] += correction(kink.above, kink.distance, k);
    TEAM_BARRIER();
}
