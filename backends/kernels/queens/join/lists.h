// A list holds the half boards on a set of columns. A half board fills both its quarters, on
// columns that split the set between them, with disjoint diagonal masks. Lists 2i and 2i + 1 are
// the upper and the lower halves of column partition i. In `plan_lists` a thread takes a partition.
//
// A list is kept in buckets by a key: some neighbouring bits of the mask, chosen for the partition.
// Only the rest of a half board's crossing diagonals are stored.

// A team shares each list, and each bucket. It is a work group if COOPERATIVE, and else one thread.
#if COOPERATIVE
#define THREAD_IN_TEAM THREAD_IN_GROUP
#define TEAM_SIZE GROUP_SIZE
#define TEAM_IN_GRID GROUP_IN_GRID
#define TEAMS GRID_SIZE
#define SHARED LOCAL
#define SHARED_POINTER LOCAL_POINTER
#define TEAM_BARRIER() LOCAL_BARRIER()
#else
#define THREAD_IN_TEAM 0
#define TEAM_SIZE 1
#define TEAM_IN_GRID THREAD_IN_GRID
#define TEAMS (GRID_SIZE * GROUP_SIZE)
#define SHARED
#define SHARED_POINTER
#define TEAM_BARRIER()
#endif
#define FOR_EACH_BY_TEAM(item, count) for (int item = TEAM_IN_GRID; item < (count); item += TEAMS)

typedef struct {
    u64 middle;  // the diagonal mask of any queen in the middle row
    u32 columns;
    int key_shift;
} List;

// `splits` are the ways to pick the first quarter's columns, with a bit for each column of a set.
typedef struct {
    GLOBAL const u64 *ways;
    GLOBAL const int *starts, *binomials;
    GLOBAL const u32 *splits;
    int first_sets, second_sets, split_count, crossing, key_bits;
} Quarters;

#define QUARTER_ARGUMENTS                                                               \
    GLOBAL const u64 *RESTRICT ways, GLOBAL const int *RESTRICT starts,                 \
        GLOBAL const int *RESTRICT binomials, GLOBAL const u32 *RESTRICT splits,        \
        int first_sets, int second_sets, int split_count, int crossing, int key_bits
#define QUARTERS \
    {ways, starts, binomials, splits, first_sets, second_sets, split_count, crossing, key_bits}

FUNCTION int key_of(u64 mask, List list, Quarters quarters) {
    return (u32)(mask >> list.key_shift) & ((1 << quarters.key_bits) - 1);
}

FUNCTION u32 rest_of(u64 mask, List list, Quarters quarters) {
    u32 below = (u32)(((u64)1 << list.key_shift) - 1);
    u32 rest = ((u32)mask & below) | ((u32)(mask >> quarters.key_bits) & ~below);
    return rest & ((1 << (quarters.crossing - quarters.key_bits)) - 1);
}

// The ranges of `ways` that fill the two quarters, for one split of the columns.
typedef struct {
    int first, first_end, second, second_end;
} Split;

// Looks up a split by the numbers that quarters.cl gives its two sets of columns.
FUNCTION Split split_of(Quarters quarters, int side, int first, int second) {
    GLOBAL const int *firsts =
        quarters.starts + side * (quarters.first_sets + quarters.second_sets);
    GLOBAL const int *seconds = firsts + quarters.first_sets;
    Split split = {firsts[first], firsts[first + 1], seconds[second], seconds[second + 1]};
    return split;
}

// The more free squares both halves have on a diagonal, the likelier they are to clash there.
FUNCTION int contention(GLOBAL const u32 *free_columns, int diagonal, u32 upper, u32 lower) {
    return count_bits(free_columns[2 * diagonal] & upper) *
           count_bits(free_columns[2 * diagonal + 1] & lower);
}

// Picks as the key the most contended run of diagonals, since that rules out the most pairs.
KERNEL plan_lists(GLOBAL const u32 *uppers, GLOBAL const u32 *lowers, int count,
                  GLOBAL const u64 *masks, GLOBAL const u32 *free_columns, int size,
                  int crossing, int key_bits, GLOBAL List *lists) {
    FOR_EACH_ITEM(pair, count) {
        u32 upper = uppers[pair], lower = lowers[pair];
        int sum = 0, most = -1, shift = 0;
        for (int last = 0; last < crossing && key_bits; last++) {
            int first = last + 1 - key_bits;
            sum += contention(free_columns, last, upper, lower);
            if (first < 0) continue;
            if (sum > most) most = sum, shift = first;
            sum -= contention(free_columns, first, upper, lower);
        }
        int middle = size / 2 * size + count_bits(lowest_bit(~(upper | lower)) - 1);
        for (int side = 0; side < 2; side++) {
            u64 taken = size % 2 ? masks[side * size * size + middle] : 0;
            List list = {taken, side ? lower : upper, shift};
            lists[2 * pair + side] = list;
        }
    }
}
