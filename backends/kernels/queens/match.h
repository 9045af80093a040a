// Counts the half boards of a pair of lists whose marks are disjoint. An item of work is a bucket
// of the longer list, which meets only the other's buckets whose keys are disjoint from its own.
//
// The rest of the marks are cut into chunks. For some members of the bucket, a table has a row for
// each value of a chunk, with a bit for each member that is disjoint from that value. So a half
// board of the other list, a suitor, is tested against them all by the AND of a row of each table.

#define MATCH_ARGUMENTS                                                                      \
    GLOBAL const u32 *RESTRICT halves, GLOBAL const int *RESTRICT places,                    \
        GLOBAL const int *RESTRICT all_bounds, int first, int count, int buckets, int workers, \
        GLOBAL int *taken, GLOBAL u64 *RESTRICT totals, GLOBAL u8 *RESTRICT scratch

#define CHUNKS (REST_BITS / CHUNK_BITS)
#define ROWS (1 << CHUNK_BITS)
#define ROW_OF(marks, chunk) ((chunk) * ROWS + ((marks) >> (chunk) * CHUNK_BITS) % ROWS)

typedef struct {
    GLOBAL const u32 *members, *suitors;
    GLOBAL const int *bounds;  // of the suitors' buckets
    int member_count;
    int run;    // of their buckets that differ only below the key's lowest bit, and so lie together
    int spare;  // the bits above that which the key lacks
} Item;

FUNCTION Item item_at(int index, GLOBAL const u32 *halves, GLOBAL const int *places,
                      GLOBAL const int *all_bounds, int first, int buckets) {
    int list = 2 * (index / buckets), key = index % buckets, stride = buckets + 1;
    all_bounds += first * stride;
    list += all_bounds[list * stride + buckets] < all_bounds[(list + 1) * stride + buckets];
    GLOBAL const int *bounds = all_bounds + list * stride;
    Item item;
    item.members = halves + places[list] + bounds[key];
    item.member_count = bounds[key + 1] - bounds[key];
    item.suitors = halves + places[list ^ 1];
    item.bounds = all_bounds + (list ^ 1) * stride;
    item.run = lowest_bit(key | buckets);
    item.spare = (buckets - item.run) & ~key;
    return item;
}

// The key that starts the next run of the suitors' buckets, or 0 after the last.
FUNCTION int next_run(Item item, int key) { return (key - item.spare) & item.spare; }
