// A list holds the half boards on a set of columns. Each is a way for both of its strips, on
// columns that share the set between them, whose marks are disjoint. Lists 2i and 2i + 1 are the
// upper and the lower halves of pair i.
//
// A list is kept in buckets by a key: some neighbouring marks, chosen for the pair. The rest of a
// half board's crossing marks are all that is stored.

// The threads that share a list.
#define MEMBER (TEAMS ? THREAD_IN_GROUP : 0)
#define MEMBERS (TEAMS ? GROUP_SIZE : 1)

typedef struct {
    u64 middle;  // the marks of any queen in the middle row
    u32 columns;
    int key_shift;
} List;

// `splits` are the ways to pick the first strip's columns from a set, as bits of their places.
typedef struct {
    GLOBAL const u64 *ways;
    GLOBAL const int *starts, *binomials;
    GLOBAL const u32 *splits;
    int first_sets, second_sets, split_count, crossing, key_bits;
} Strips;

#define STRIP_ARGUMENTS                                                                 \
    GLOBAL const u64 *RESTRICT ways, GLOBAL const int *RESTRICT starts,                 \
        GLOBAL const int *RESTRICT binomials, GLOBAL const u32 *RESTRICT splits,        \
        int first_sets, int second_sets, int split_count, int crossing, int key_bits
#define STRIPS \
    {ways, starts, binomials, splits, first_sets, second_sets, split_count, crossing, key_bits}

FUNCTION int key_of(u64 marks, List list, Strips strips) {
    return (u32)(marks >> list.key_shift) & ((1 << strips.key_bits) - 1);
}

FUNCTION u32 rest_of(u64 marks, List list, Strips strips) {
    u32 below = (u32)(((u64)1 << list.key_shift) - 1);
    u32 rest = ((u32)marks & below) | ((u32)(marks >> strips.key_bits) & ~below);
    return rest & ((1 << (strips.crossing - strips.key_bits)) - 1);
}

// Where the ways of the two strips lie, for one split.
typedef struct {
    int first, first_end, second, second_end;
} Split;

// Given the numbers of the two sets of columns.
FUNCTION Split split_of(Strips strips, int side, int first, int second) {
    GLOBAL const int *firsts = strips.starts + side * (strips.first_sets + strips.second_sets);
    GLOBAL const int *seconds = firsts + strips.first_sets;
    Split split = {firsts[first], firsts[first + 1], seconds[second], seconds[second + 1]};
    return split;
}

// How likely both halves are to take a diagonal goes with the squares that each has on it.
FUNCTION int contention(GLOBAL const u32 *reaches, int diagonal, u32 upper, u32 lower) {
    return count_bits(reaches[2 * diagonal] & upper) *
           count_bits(reaches[2 * diagonal + 1] & lower);
}

// The key is the run of diagonals that are the most contended, since it rules out the most.
KERNEL plan_lists(GLOBAL const u32 *uppers, GLOBAL const u32 *lowers, int count,
                  GLOBAL const u64 *marks, GLOBAL const u32 *reaches, int size, int crossing,
                  int key_bits, GLOBAL List *lists) {
    FOR_EACH_ITEM(pair, count) {
        u32 upper = uppers[pair], lower = lowers[pair];
        int sum = 0, most = -1, shift = 0;
        for (int last = 0; last < crossing && key_bits; last++) {
            int first = last + 1 - key_bits;
            sum += contention(reaches, last, upper, lower);
            if (first < 0) continue;
            if (sum > most) most = sum, shift = first;
            sum -= contention(reaches, first, upper, lower);
        }
        int middle = size / 2 * size + count_bits(lowest_bit(~(upper | lower)) - 1);
        for (int side = 0; side < 2; side++) {
            u64 taken = size % 2 ? marks[side * size * size + middle] : 0;
            List list = {taken, side ? lower : upper, shift};
            lists[2 * pair + side] = list;
        }
    }
}
