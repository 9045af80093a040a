// A team of threads that share a split, within a warp. Without shuffles, a team is one thread.

#define TAKE(element, kept, index) \
    take(plan, &running, wide_of(element), key_of(element), kept, index, origin)

// The team's first thread gets the merged state, and keeps it or finishes it.
FUNCTION void conclude(REDUCING_ARGUMENTS, Place place, Running running, int item, int items) {
#ifdef WARP_SIZE
#ifndef ROW_TEAM_BITS
#pragma unroll 1
#endif
    for (int distance = 1; distance < 1 << plan.team_bits; distance *= 2) {
        RunningWords other;
        other.running = running;
#pragma unroll
        for (int w = 0; w < WORDS; w++)
            other.words[w] = shuffle_word(other.words[w], (item ^ distance) & 31);
        merge(&running, other.running);
    }
#endif
    if (item >= items || (item & ((1 << plan.team_bits) - 1))) return;
    if (plan.last) finish(REDUCING, place, running);
    else ((GLOBAL Running *)states)[item >> plan.team_bits] = running;
}

// Threads beyond the last item run along to the end of its warp, since all must reach a shuffle.
#define FOR_EACH_WALKER                                                  \
    int items = plan.outer * plan.splits * plan.inner << plan.team_bits; \
    FOR_EACH_DEALT(item, plan.team_bits ? (items + 31) & ~31 : items, SIMD)
#define PLACE place_of(plan, min(item, items - 1) >> plan.team_bits)
