// Reads one scheme of core/integral.py from the table that launches.py packs. Change them together.
//
// A row of weights has WIDTH entries. Small schemes are padded with zeros to a fixed width, so that
// their depths can stay in registers.

#if PADDED
#define WIDTH MAX_NODES
#define FOR_EACH_WEIGHT(k) _Pragma("unroll") for (int k = 0; k < WIDTH; k++)
#else
#define WIDTH scheme.nodes
#define FOR_EACH_WEIGHT(k) for (int k = 0; k < WIDTH; k++)
#endif

typedef struct {
    double wait, root_wait, per_root_wait, weight;
} Point;  // In the table, its row of the basis follows it.

typedef struct {
    int nodes, equation_points, premium_points, earlier;
    double premium_error;
    GLOBAL const double *times, *root_times, *shares, *probes, *from_previous;
    GLOBAL const double *equation, *premium, *end;
} Scheme;

#define POINT_SIZE (4 + WIDTH)

FUNCTION Scheme scheme_at(GLOBAL const double *table) {
    Scheme scheme;
    scheme.nodes = (int)table[0], scheme.equation_points = (int)table[1];
    scheme.premium_points = (int)table[2], scheme.earlier = (int)table[3];
    scheme.premium_error = table[4];
    scheme.times = table + 5;
    scheme.root_times = scheme.times + WIDTH;
    scheme.shares = scheme.root_times + WIDTH;
    scheme.probes = scheme.shares + WIDTH;
    scheme.from_previous = scheme.probes + PROBES * WIDTH;
    scheme.equation = scheme.from_previous + WIDTH * WIDTH;
    scheme.premium = scheme.equation + scheme.nodes * scheme.equation_points * POINT_SIZE;
    scheme.end = scheme.premium + scheme.premium_points * POINT_SIZE;
    return scheme;
}

FUNCTION Point point_at(GLOBAL const double *entry) {
    Point point = {entry[0], entry[1], entry[2], entry[3]};
    return point;
}

FUNCTION vector weighted_sum(Scheme scheme, GLOBAL const double *weights, const vector *values) {
    vector sum = 0.0;
    FOR_EACH_WEIGHT(k) sum += weights[k] * values[k];
    return sum;
}
