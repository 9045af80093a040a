// The least and the greatest entry of each of up to six arrays, or NaN for both if it holds one.
// A row of the grid takes an array. Each warp writes its least and its greatest negated, and the
// host finishes.

#define MOST_ARRAYS 6

FUNCTION double lesser(double a, double b) { return a < b || a != a ? a : b; }

KERNEL find_extremes(const double *a, const double *b, const double *c, const double *d,
                     const double *e, const double *f, i64 count, double *pairs) {
    const double *all[MOST_ARRAYS] = {a, b, c, d, e, f};
    const double *array = all[blockIdx.y];
    double least = INFINITY, negated = INFINITY;
#pragma unroll 8  // so that the reads overlap
    for (i64 i = blockIdx.x * blockDim.x + threadIdx.x; i < count; i += gridDim.x * blockDim.x) {
        least = lesser(least, array[i]);
        negated = lesser(negated, -array[i]);
    }
    int lane = threadIdx.x % WARP_SIZE;
    for (int distance = 1; distance < WARP_SIZE; distance *= 2) {
        least = lesser(least, shuffle(least, lane ^ distance));
        negated = lesser(negated, shuffle(negated, lane ^ distance));
    }
    if (lane == 0) {
        pairs[THREAD_IN_GRID / WARP_SIZE * 2] = least;
        pairs[THREAD_IN_GRID / WARP_SIZE * 2 + 1] = negated;
    }
}
