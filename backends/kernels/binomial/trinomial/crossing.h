// Fills the row at the end of a stretch, just before any events there. Its host version,
// crossing.py in workloads/binomial/tolerance/trees/, explains it. Change the two together.

typedef struct {
    Date date;
    Row later;  // the row just after the events, unless the option `expires`
    Interpolation how;
    int expires;
    int before;   // whether exercise comes before the dividend
    int chooses;  // whether the holder may exercise here in a way that leaves a kink
} Crossing;

FUNCTION Crossing crossing_at(Terms terms, Tree tree, Stretch stretch, Row later) {
    Crossing c = {stretch.date, later, {{0}, {0}, 0, 0, 0, 0}, stretch.end == terms.expiry, 0, 0};
    if (!c.expires) c.how = interpolation_of(later, 2 + 2 * tree.largest_delta);
    c.before = terms.american && terms.sign > 0;
    c.chooses = c.date.exercisable || (c.before && c.date.dividend > 0);
    return c;
}

// Returns what the dividend takes from each spot.
FUNCTION vector fall_of(Terms terms, const Crossing *c, vector spot) {
    return terms.escrowed ? (vector)c->date.dividend : vector_min((vector)c->date.dividend, spot);
}

// Returns what holding gains over exercise.
FUNCTION vector gain_at(Terms terms, const Crossing *c, vector spot) {
    vector fall = fall_of(terms, c, spot), after = terms.escrowed ? spot : spot - fall;
    vector held = terms.sign * (terms.strike - after);
    if (!c->expires) held = interpolate(c->later, &c->how, after);
    return c->before ? held - fall : held;
}

// Returns the time value if the option is exercised.
FUNCTION vector exercise_at(Terms terms, const Crossing *c, vector spot) {
    return c->before ? (vector)0 : -terms.sign * fall_of(terms, c, spot);
}

// Sets the `amounts` to add to RUIN_NODES nodes, and returns the first of those, or -1 for none.
FUNCTION int ruin_corrections(Terms terms, const Crossing *c, Grid grid, double *amounts) {
    double dividend = c->date.dividend;
    if (terms.escrowed || dividend == 0 || (c->before && dividend > terms.strike)) return -1;
    double position = (log(dividend) - grid.lowest) / grid.gap;
    if (position < CLEARANCE || position >= grid.nodes - CLEARANCE - RUIN_NODES) return -1;
    int first = (int)position;

    double places[RUIN_SAMPLES], values[RUIN_SAMPLES];
    place_samples(position - first, places);
    for (int sample = 0; sample < RUIN_SAMPLES; sample += LANES) {
        vector node = (vector)0;
        for (int lane = 0; lane < LANES; lane++) LANE(node, lane) = places[sample + lane];
        vector spot = vector_exp_in_range(grid.lowest + (node + (double)first) * grid.gap);
        vector gain = gain_at(terms, c, spot);
        vector value = (c->chooses ? vector_max(gain, (vector)0) : gain) +
                       exercise_at(terms, c, spot) + terms.sign * spot;
        for (int lane = 0; lane < LANES; lane++) values[sample + lane] = LANE(value, lane);
    }
    weigh_samples(position - first, places, values, amounts);
    return first;
}

// `later` lies in `scratch.values`, which the new row replaces.
FUNCTION void cross_date(Terms terms, Tree tree, Stretch stretch, Grid grid, Row later,
                         Scratch scratch) {
    Crossing c = crossing_at(terms, tree, stretch, later);
    double amounts[RUIN_NODES];
    int first = ruin_corrections(terms, &c, grid, amounts);
    FOR_EACH_VECTOR(node, 0, grid.nodes) {
        vector spot = vector_exp_in_range(grid.lowest + (lane_numbers() + (double)node) * grid.gap);
        STORE_VECTOR(scratch.spots + node, spot);
        STORE_VECTOR(scratch.spare + node, gain_at(terms, &c, spot));
    }
    TEAM_BARRIER();
    FOR_EACH_VECTOR(node, 0, grid.nodes) {
        vector gain = LOAD_VECTOR(scratch.spare + node), spot = LOAD_VECTOR(scratch.spots + node);
        if (c.chooses) gain = positive_part(scratch.spare, grid.nodes, node, later.sharp);
        STORE_VECTOR(scratch.values + node, gain + exercise_at(terms, &c, spot));
    }
    TEAM_BARRIER();
    for (int k = MEMBER; k < (first < 0 ? 0 : RUIN_NODES); k += TEAM_SIZE)
        scratch.values[first + k] += amounts[k];
    TEAM_BARRIER();
}
