// Measures the peak rate of the one operation that bounds the pricer, and of the one that bounds
// the colour method. Each thread repeats it in CHAINS independent chains, which is enough to keep a
// device busy, and stores a total so that the compiler keeps the work. With LANES > 1 the values
// are a CPU's SIMD vectors.

#define CHAINS 12

#if LANES > 1
typedef real reals __attribute__((ext_vector_type(LANES / 2)));
typedef unsigned words __attribute__((ext_vector_type(LANES)));
#else
typedef real reals;
typedef unsigned words;
#endif

KERNEL multiply_add(int threads, int rounds, GLOBAL reals *results) {
    FOR_EACH_ITEM(thread, threads) {
        reals chains[CHAINS], factor = REAL(1) / (rounds + 1), total = 0;
#pragma unroll
        for (int i = 0; i < CHAINS; i++) chains[i] = (real)(thread + i);
#pragma unroll 4
        for (int round = 0; round < rounds; round++) {
#pragma unroll
            for (int i = 0; i < CHAINS; i++) chains[i] = MULTIPLY_ADD(chains[i], factor, factor);
        }
#pragma unroll
        for (int i = 0; i < CHAINS; i++) total += chains[i];
        results[thread] = total;
    }
}

// Each round does the least that a node needs: it takes a row's lowest square, marks its column,
// and clears the squares that it attacks from the next row. No lane idles, and no table is read.
KERNEL place_queens(int threads, int rounds, GLOBAL words *results) {
    FOR_EACH_ITEM(thread, threads) {
        words untried[CHAINS], columns[CHAINS], next = results[thread], total = 0;
#pragma unroll
        for (int i = 0; i < CHAINS; i++) untried[i] = columns[i] = next + (unsigned)i;
#pragma unroll 4
        for (int round = 0; round < rounds; round++) {
#pragma unroll
            for (int i = 0; i < CHAINS; i++) {
                words queen = untried[i] & (0u - untried[i]);
                columns[i] ^= queen;
                untried[i] = (next & ~(queen * (unsigned)threads)) >> 16;
            }
        }
#pragma unroll
        for (int i = 0; i < CHAINS; i++) total += untried[i] + columns[i];
        results[thread] = total;
    }
}
