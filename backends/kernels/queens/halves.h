// Goes through the half boards of a list, with the threads of a team or with one: the shape for a
// GPU. Up to 32 threads share a split, and each tries one first strip against every second.

#if TEAMS
#define CURSORS LOCAL_POINTER int
#define ADVANCE(cursor) ATOMIC_INCREMENT(&(cursor))
#else
#define CURSORS GLOBAL int
#define ADVANCE(cursor) ((cursor)++)
#endif

// Bit i is set if `marks` is disjoint from ways[i]. It reads up to 7 beyond `count`, of 1 to 64.
FUNCTION u64 disjoint_among(u64 marks, GLOBAL const u64 *ways, int count) {
    u64 disjoint = 0;
    for (int first = 0; first < count; first += 8) {
        u32 eight = 0;
#pragma unroll
        for (int i = 0; i < 8; i++) {
            if (!(marks & ways[first + i])) eight |= 1u << i;
        }
        disjoint |= (u64)eight << first;
    }
    return disjoint & ~(u64)0 >> (64 - count);
}

FUNCTION Split split_by(Strips strips, int side, u32 columns, u32 places) {
    GLOBAL const int *binomials = strips.binomials;
    int first = 0, second = 0, firsts = 0, seconds = 0;
    for (; columns; places >>= 1, columns &= columns - 1) {
        int column = count_bits(lowest_bit(columns) - 1);
        if (places & 1) first += CHOOSE(column, ++firsts);
        else second += CHOOSE(column, ++seconds);
    }
    return split_of(strips, side, first, second);
}

// Advances a bucket's cursor for each half board, which it writes there if it is `filling`.
FUNCTION void go_through(Strips strips, List list, int side, CURSORS *cursors, int filling,
                         GLOBAL u32 *halves, GLOBAL u8 *scratch) {
    int lanes = MEMBERS < 32 ? MEMBERS : 32, crews = MEMBERS / lanes, crew = MEMBER / lanes;
    for (int index = crew; index < strips.split_count && crew < crews; index += crews) {
        Split split = split_by(strips, side, list.columns, strips.splits[index]);
        for (int i = split.first + MEMBER % lanes; i < split.first_end; i += lanes) {
            u64 way = strips.ways[i];
            if (way & list.middle) continue;
            for (int j = split.second; j < split.second_end; j += 64) {
                GLOBAL const u64 *others = strips.ways + j;
                u64 fitting =
                    disjoint_among(way | list.middle, others, min(64, split.second_end - j));
                while (fitting) {
                    int other = highest_bit(fitting);
                    fitting ^= (u64)1 << other;
                    u64 marks = way | others[other];
                    int place = ADVANCE(cursors[key_of(marks, list, strips)]);
                    if (filling) halves[place] = rest_of(marks, list, strips);
                }
            }
        }
    }
}
