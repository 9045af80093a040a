// Makes the lists of half boards. If COOPERATIVE, a work group makes each and counts in local
// memory; otherwise a thread does. Two passes visit the same half boards, to size and fill buckets.

#define LIST_ARGUMENTS QUARTER_ARGUMENTS, GLOBAL const List *lists, GLOBAL int *all_bounds

// Sets a list's bounds to 0 followed by the start of each bucket, and `sizes` to its length.
KERNEL size_buckets(LIST_ARGUMENTS, int count, GLOBAL int *sizes) {
#if COOPERATIVE
    LOCAL int cursors[MOST_BUCKETS];
#endif
    Quarters quarters = QUARTERS;
    int buckets = 1 << key_bits;
    FOR_EACH_BY_TEAM(index, count) {
        GLOBAL int *bounds = all_bounds + index * (buckets + 1);
#if !COOPERATIVE
        GLOBAL int *cursors = bounds + 1;
#endif
        for (int key = THREAD_IN_TEAM; key < buckets; key += TEAM_SIZE) cursors[key] = 0;
        TEAM_BARRIER();
        visit_halves(quarters, lists[index], index % 2, cursors, 0, 0);
        TEAM_BARRIER();
        if (THREAD_IN_TEAM == 0) {
            int size = bounds[0] = 0;
            for (int key = 0; key < buckets; key++) {
                int own = cursors[key];
                bounds[key + 1] = size;
                size += own;
            }
            sizes[index] = size;
        }
        TEAM_BARRIER();
    }
}

// Afterwards bucket `key` lies from bounds[key] up to bounds[key + 1], from its list's offset.
KERNEL fill_buckets(LIST_ARGUMENTS, int first, int count, GLOBAL const int *RESTRICT offsets,
                    GLOBAL u32 *RESTRICT halves) {
#if COOPERATIVE
    LOCAL int cursors[MOST_BUCKETS];
#endif
    Quarters quarters = QUARTERS;
    int buckets = 1 << key_bits;
    FOR_EACH_BY_TEAM(item, count) {
        GLOBAL int *ends = all_bounds + (first + item) * (buckets + 1) + 1;
#if COOPERATIVE
        for (int key = THREAD_IN_TEAM; key < buckets; key += TEAM_SIZE) cursors[key] = ends[key];
#else
        GLOBAL int *cursors = ends;
#endif
        TEAM_BARRIER();
        GLOBAL u32 *own = halves + offsets[item];
        visit_halves(quarters, lists[first + item], item % 2, cursors, 1, own);
        TEAM_BARRIER();
#if COOPERATIVE
        for (int key = THREAD_IN_TEAM; key < buckets; key += TEAM_SIZE) ends[key] = cursors[key];
#endif
    }
}
