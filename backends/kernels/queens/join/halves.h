// Visits each half board of a list once. Up to 32 threads of a team share a split, and each tries
// one first quarter against every second quarter.

#if COOPERATIVE
#define CURSORS LOCAL_POINTER int
#define ADVANCE(cursor) EK_ATOMIC_INCREMENT(&(cursor))
#else
#define CURSORS GLOBAL int
#define ADVANCE(cursor) ((cursor)++)
#endif

// Sets bit i if `mask` is disjoint from ways[i]. `count` is 1 to 64; it reads up to 7 beyond that.
FUNCTION u64 disjoint_among(u64 mask, GLOBAL const u64 *ways, int count) {
    u64 disjoint = 0;
    for (int first = 0; first < count; first += 8) {
        u32 eight = 0;
#pragma unroll
        for (int i = 0; i < 8; i++) {
            if (!(mask & ways[first + i])) eight |= 1u << i;
        }
        disjoint |= (u64)eight << first;
    }
    return disjoint & ~(u64)0 >> (64 - count);
}

FUNCTION Split split_by(Quarters quarters, int side, u32 columns, u32 picks) {
    GLOBAL const int *binomials = quarters.binomials;
    int first = 0, second = 0, firsts = 0, seconds = 0;
    for (; columns; picks >>= 1, columns &= columns - 1) {
        int column = count_bits(lowest_bit(columns) - 1);
        if (picks & 1) first += CHOOSE(column, ++firsts);
        else second += CHOOSE(column, ++seconds);
    }
    return split_of(quarters, side, first, second);
}

// Advances a bucket's cursor for each half board, and if `filling` writes the half board there.
FUNCTION void visit_halves(Quarters quarters, List list, int side, CURSORS *cursors, int filling,
                           GLOBAL u32 *halves) {
    int width = TEAM_SIZE < 32 ? TEAM_SIZE : 32, warps = TEAM_SIZE / width,
        warp = THREAD_IN_TEAM / width;
    for (int index = warp; index < quarters.split_count && warp < warps; index += warps) {
        Split split = split_by(quarters, side, list.columns, quarters.splits[index]);
        for (int i = split.first + THREAD_IN_TEAM % width; i < split.first_end; i += width) {
            u64 way = quarters.ways[i];
            if (way & list.middle) continue;
            for (int j = split.second; j < split.second_end; j += 64) {
                GLOBAL const u64 *others = quarters.ways + j;
                u64 fitting =
                    disjoint_among(way | list.middle, others, min(64, split.second_end - j));
                while (fitting) {
                    int other = highest_bit(fitting);
                    fitting ^= (u64)1 << other;
                    u64 mask = way | others[other];
                    int slot = ADVANCE(cursors[key_of(mask, list, quarters)]);
                    if (filling) halves[slot] = rest_of(mask, list, quarters);
                }
            }
        }
    }
}
