// Makes lists. With TEAMS a work group makes each, and counts in local memory; without, a thread
// does. Each list is gone through twice: once to size its buckets, and once to fill them.

#define LIST_ARGUMENTS                                                              \
    STRIP_ARGUMENTS, GLOBAL const List *lists, GLOBAL int *all_bounds, int workers, \
        GLOBAL u8 *scratch

#if TEAMS
#define FOR_EACH_LIST(list, count) for (int list = GROUP_IN_GRID; list < (count); list += GRID_SIZE)
#define MEET() LOCAL_BARRIER()
#else
#define FOR_EACH_LIST(list, count) \
    for (int list = THREAD_IN_GRID; list < (count) && THREAD_IN_GRID < workers; list += workers)
#define MEET()
#endif
#define OWN_SCRATCH (scratch + (i64)THREAD_IN_GRID * SCRATCH_BYTES)

// A list's bounds become 0, and then the start of each bucket.
KERNEL size_buckets(LIST_ARGUMENTS, int count, GLOBAL int *sizes) {
#if TEAMS
    LOCAL int cursors[MOST_BUCKETS];
#endif
    Strips strips = STRIPS;
    int buckets = 1 << key_bits;
    FOR_EACH_LIST(index, count) {
        GLOBAL int *bounds = all_bounds + index * (buckets + 1);
#if !TEAMS
        GLOBAL int *cursors = bounds + 1;
#endif
        for (int key = MEMBER; key < buckets; key += MEMBERS) cursors[key] = 0;
        MEET();
        go_through(strips, lists[index], index % 2, cursors, 0, 0, OWN_SCRATCH);
        MEET();
        if (MEMBER == 0) {
            int size = bounds[0] = 0;
            for (int key = 0; key < buckets; key++) {
                int own = cursors[key];
                bounds[key + 1] = size;
                size += own;
            }
            sizes[index] = size;
        }
        MEET();
    }
}

// Afterwards bucket `key` of a list lies from bounds[key] up to bounds[key + 1], beyond its place.
KERNEL fill_buckets(LIST_ARGUMENTS, int first, int count, GLOBAL const int *RESTRICT places,
                    GLOBAL u32 *RESTRICT halves) {
#if TEAMS
    LOCAL int cursors[MOST_BUCKETS];
#endif
    Strips strips = STRIPS;
    int buckets = 1 << key_bits;
    FOR_EACH_LIST(item, count) {
        GLOBAL int *ends = all_bounds + (first + item) * (buckets + 1) + 1;
#if TEAMS
        for (int key = MEMBER; key < buckets; key += MEMBERS) cursors[key] = ends[key];
#else
        GLOBAL int *cursors = ends;
#endif
        MEET();
        GLOBAL u32 *own = halves + places[item];
        go_through(strips, lists[first + item], item % 2, cursors, 1, own, OWN_SCRATCH);
        MEET();
#if TEAMS
        for (int key = MEMBER; key < buckets; key += MEMBERS) ends[key] = cursors[key];
#endif
    }
}
