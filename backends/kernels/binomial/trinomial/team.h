// A team rolls back one option's trees. On a CPU it is one thread, which takes LANES nodes at once.
// On a GPU it is a work group, whose threads share out the nodes and all repeat the scalar work.
// So every branch outside a loop over nodes is taken by the whole team, as barriers require.

#if COOPERATIVE
#define TEAM_IN_GRID GROUP_IN_GRID
#define TEAMS_IN_GRID GRID_SIZE
#define MEMBER THREAD_IN_GROUP
#define TEAM_SIZE GROUP_SIZE
#define TEAM_BARRIER() GLOBAL_BARRIER()
#else
#define TEAM_IN_GRID THREAD_IN_GRID
#define TEAMS_IN_GRID (GRID_SIZE * GROUP_SIZE)
#define MEMBER 0
#define TEAM_SIZE 1
#define TEAM_BARRIER()
#endif

// Visits the nodes from `first` to before `end`, a vector at a time. The last may run past `end`.
#define FOR_EACH_VECTOR(node, first, end) \
    for (int node = (first) + MEMBER * LANES; node < (end); node += TEAM_SIZE * LANES)

// PoCL does not inline its built-in functions.
FUNCTION double larger(double a, double b) { return a > b ? a : b; }
FUNCTION double smaller(double a, double b) { return a < b ? a : b; }
FUNCTION double within(double x, double low, double high) { return smaller(larger(x, low), high); }
FUNCTION double magnitude(double x) { return x < 0 ? -x : x; }
FUNCTION double squared(double x) { return x * x; }

FUNCTION vector lane_numbers(void) {
    vector numbers = (vector)0;
#pragma unroll
    for (int lane = 0; lane < LANES; lane++) LANE(numbers, lane) = lane;
    return numbers;
}

FUNCTION double least_lane(vector v) {
#if LANES == 8
    v = vector_min(v, v.s45670123);
    v = vector_min(v, v.s23016745);
    v = vector_min(v, v.s10325476);
#endif
    return LANE(v, 0);
}
