// Corrects the nodes beside a kink. Its host version, kinks.py in
// workloads/binomial/tolerance/trees/, explains it and its constants. Change the two together.

#define CLEARANCE 4
#define NEWTON_STEPS 3
#define LEAST_SLOPE_SHARE (1.0 / 16)

// A cubic's value and derivatives at some point.
typedef struct {
    double value, slope, curvature, third;
} Cubic;

// Returns, at node 0, the cubic through nodes -1 to 2.
FUNCTION Cubic cubic_through(double before, double value, double after, double beyond) {
    double third = (beyond - before) - 3 * (after - value);
    Cubic cubic = {value, (after - before) / 2 - third / 6, (after + before) - 2 * value, third};
    return cubic;
}

FUNCTION Cubic moved(Cubic c, double by) {
    Cubic there = {c.value + by * (c.slope + by * (c.curvature / 2 + by * c.third / 6)),
                   c.slope + by * (c.curvature + by * c.third / 2), c.curvature + by * c.third,
                   c.third};
    return there;
}

// Returns what to add to `node` 0, 1 or 2, if the cubic starts from 0 at `distance` before them.
FUNCTION double correction(Cubic cubic, double distance, int node) {
    Cubic kink = moved(cubic, -distance);
    double product = distance * (distance - 1);
    double b2 = product + 1.0 / 6, b3 = product * (distance - 0.5);
    double b4 = squared(product) - 1.0 / 30;
    double mass = kink.slope * b2 / 2 + kink.curvature * b3 / 6 + kink.third * b4 / 24;
    double first = kink.slope * b3 / 3 + kink.curvature * b4 / 8, second = kink.slope * b4 / 4;
    second -= distance * (2 * first - distance * mass);
    first -= distance * mass;
    double last = (second - first) / 2, middle = 2 * first - second;
    return node == 0 ? mass - middle - last : node == 1 ? middle : last;
}

// Returns the corrections to one node of max(gains, 0), from every change of sign near it.
FUNCTION double corrections_at(GLOBAL const double *gains, int nodes, int node, int sharp) {
    double sum = 0;
    for (int away = 1; away >= -1; away -= 2) {
        for (int k = 0; k < 3; k++) {
            int at = node - k * away;
            if (at < CLEARANCE || at >= nodes - CLEARANCE) continue;
            double before = gains[at - away], value = gains[at];
            if (!(value > 0) || before > 0) continue;
            Cubic cubic = cubic_through(before, value, gains[at + away], gains[at + 2 * away]);
            double distance = value / (value - before);
            for (int i = 0; i < NEWTON_STEPS; i++) {
                Cubic there = moved(cubic, -distance);
                distance = within(distance + there.value / larger(there.slope, 1e-200), 0, 1);
            }
            double rise = larger(gains[at + away] - before, 1e-200);
            double share = sharp ? (before - gains[at - 2 * away]) / rise : 1;
            sum += within(share / LEAST_SLOPE_SHARE, 0, 1) * correction(cubic, distance, k);
        }
    }
    return sum;
}

// Returns max(gains, 0) for the vector at `node`, corrected.
FUNCTION vector positive_part(GLOBAL const double *gains, int nodes, int node, int sharp) {
    vector own = LOAD_VECTOR(gains + node), least = own, most = own;
#pragma unroll
    for (int k = -3; k <= 3; k++) {
        int first = node + k < 0 ? 0 : node + k > nodes - LANES ? nodes - LANES : node + k;
        least = vector_min(LOAD_VECTOR(gains + first), least);
        most = vector_max(LOAD_VECTOR(gains + first), most);
    }
    vector result = vector_max(own, (vector)0);
    if (any_lane((least <= 0.0) & (most > 0.0)))
        for (int lane = 0; lane < LANES; lane++)
            LANE(result, lane) += corrections_at(gains, nodes, node + lane, sharp);
    return result;
}
