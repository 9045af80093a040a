// Corrects the nodes where a dividend takes nearly the whole spot. Its host version, ruin.py in
// workloads/binomial/tolerance/trees/, explains it and its constants. Change the two together.

#define RUIN_NODES 8
#define GAUSS_POINTS 8
#define RUIN_SAMPLES (RUIN_NODES + GAUSS_POINTS)
#define JOINING_NODE 3
#define SHARING_NODES 5

// Returns a point of Gauss and Legendre's rule on (0, 1), or its weight.
FUNCTION double gauss(int index, int weight) {
    const double lower_half[2][GAUSS_POINTS / 2] = {
        {0.019855071751231912, 0.10166676129318664, 0.2372337950418355, 0.4082826787521751},
        {0.05061426814518853, 0.11119051722668721, 0.15685332293894344, 0.18134189168918083}};
    int mirrored = index >= GAUSS_POINTS / 2;
    double entry = lower_half[weight][mirrored ? GAUSS_POINTS - 1 - index : index];
    return mirrored && !weight ? 1 - entry : entry;
}

// Places are counted in nodes from the first, and the spot equals the dividend at `kink`.
FUNCTION void place_samples(double kink, double *places) {
    for (int node = 0; node < RUIN_NODES; node++) places[node] = node;
    for (int i = 0; i < GAUSS_POINTS; i++)
        places[RUIN_NODES + i] = kink + (JOINING_NODE - kink) * squared(gauss(i, 0));
}

FUNCTION void weigh_samples(double kink, const double *places, const double *values,
                            double *amounts) {
    const double gregory[RUIN_NODES] = {0,           0,         0,           95.0 / 288,
                                        317.0 / 240, 23.0 / 30, 793.0 / 720, 157.0 / 160};
    for (int node = 0; node < RUIN_NODES; node++)
        amounts[node] = (gregory[node] - 1) * (values[node] - values[0]);
    for (int i = 0; i < GAUSS_POINTS; i++) {
        double width = 2 * (JOINING_NODE - kink) * gauss(i, 0) * gauss(i, 1);
        double mass = width * (values[RUIN_NODES + i] - values[0]), place = places[RUIN_NODES + i];
#pragma unroll
        for (int node = 0; node < SHARING_NODES; node++) {
            double share = mass;
#pragma unroll
            for (int other = 0; other < SHARING_NODES; other++)
                if (other != node) share *= (place - other) * (1.0 / (node - other));
            amounts[node] += share;
        }
    }
}
