// Reads a row of time values between its nodes. Its host version, rows.py in
// workloads/binomial/tolerance/trees/, explains it. Change the two together.

#define STENCIL 6  // from two nodes under the one below the spot, to three over it
#define BOUNDARY_STENCIL 5  // from the second node that is not exercised

typedef struct {
    GLOBAL double *values;
    double lowest, gap;
    int nodes;
    int sharp;  // whether its stretch was too short to smooth a kink over a node
} Row;

typedef struct {
    double value, slope, curvature;
} Reading;

// What is the same wherever a row is interpolated.
typedef struct {
    double points[STENCIL];  // the stencil's spots over that of the node below, less 1
    double scales[STENCIL];  // the reciprocals of Lagrange's denominators
    double bottom_spot, bottom_slope, top_spot, top_slope;
} Interpolation;

FUNCTION Interpolation interpolation_of(Row row, double steepest) {
    Interpolation how;
    double one = expm1(row.gap), two = one * (2 + one);
    how.points[0] = -two / (1 + two), how.points[1] = -one / (1 + one), how.points[2] = 0;
    how.points[3] = one, how.points[4] = two, how.points[5] = one + two + one * two;
#pragma unroll
    for (int k = 0; k < STENCIL; k++) {
        double product = 1;
#pragma unroll
        for (int other = 0; other < STENCIL; other++)
            if (other != k) product *= how.points[k] - how.points[other];
        how.scales[k] = 1 / product;
    }
    GLOBAL const double *bottom = row.values, *top = row.values + row.nodes - 1;
    how.bottom_spot = exp(row.lowest);
    how.top_spot = exp(row.lowest + (row.nodes - 1) * row.gap);
    double bottom_slope = (bottom[1] - bottom[0]) / (how.bottom_spot * how.points[3]);
    double top_slope = (top[-1] - top[0]) / (how.top_spot * how.points[1]);
    how.bottom_slope = within(bottom_slope, -steepest, steepest);
    how.top_slope = within(top_slope, -steepest, steepest);
    return how;
}

FUNCTION vector interpolate(Row row, const Interpolation *how, vector spot) {
    vector inside = vector_min(vector_max(spot, (vector)how->bottom_spot), (vector)how->top_spot);
    vector position = (vector_log_in_range(inside) - row.lowest) * (1 / row.gap);
    vector below = vector_floor(position);
    below = vector_min(vector_max(below, (vector)2), (vector)(row.nodes - 4.0));
    vector at = inside * vector_exp_in_range(-row.lowest - below * row.gap) - 1.0;

    vector values[STENCIL];
#pragma unroll
    for (int lane = 0; lane < LANES; lane++) {
        GLOBAL const double *stencil = row.values + (int)LANE(below, lane) - 2;
#pragma unroll
        for (int k = 0; k < STENCIL; k++) LANE(values[k], lane) = stencil[k];
    }
    // Each term of the sum is multiplied by the offsets from the points before it and after it.
    vector sum = (vector)0, before = (vector)1;
#pragma unroll
    for (int k = 0; k < STENCIL; k++) {
        vector offset = at - how->points[k];
        sum = sum * offset + before * (values[k] * how->scales[k]);
        before *= offset;
    }
    vector slope = vector_select(spot < inside, (vector)how->bottom_slope, (vector)how->top_slope);
    return sum + slope * (spot - inside);
}

// Returns the polynomial through `count` points, at 0. It overwrites `values`.
FUNCTION Reading fit(const double *points, double *values, int count, double spot) {
    for (int order = 1; order < count; order++)
        for (int k = count - 1; k >= order; k--)
            values[k] = (values[k] - values[k - 1]) / (points[k] - points[k - order]);
    Reading found = {values[count - 1], 0, 0};
    for (int k = count - 2; k >= 0; k--) {
        found.curvature = 2 * found.slope - found.curvature * points[k];
        found.slope = found.value - found.slope * points[k];
        found.value = values[k] - found.value * points[k];
    }
    found.slope /= spot;
    found.curvature /= spot * spot;
    return found;
}

FUNCTION double node_of(Row row, int index) {
    return row.values[index < 0 ? 0 : index < row.nodes ? index : row.nodes - 1];
}

FUNCTION Reading read_root(Row row, double spot, int has_boundary) {
    double position = within((log(spot) - row.lowest) / row.gap, 2, row.nodes - 4);
    int below = (int)position, away = node_of(row, below + 1) > node_of(row, below) ? 1 : -1;
    int nearest = below + (away > 0), held = node_of(row, nearest) > 0, walked = 0;
    for (; walked < 3 && node_of(row, nearest - away) > 0; walked++) nearest -= away;
    int beside = has_boundary && !(held && walked == 3);

    double points[STENCIL], values[STENCIL];
    for (int k = 0; k < STENCIL; k++) {
        int index = beside ? nearest + (k + 1) * away : below - 2 + k;
        points[k] = expm1((index - position) * row.gap);
        values[k] = beside ? sqrt(magnitude(node_of(row, index))) : node_of(row, index);
    }
    Reading found = fit(points, values, beside ? BOUNDARY_STENCIL : STENCIL, spot);
    if (!beside) return found;
    Reading exercised = {0, 0, 0};
    Reading square = {squared(found.value), 2 * found.value * found.slope,
                      2 * (squared(found.slope) + found.value * found.curvature)};
    return held && found.value > 0 ? square : exercised;
}
