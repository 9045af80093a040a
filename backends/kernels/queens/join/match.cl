// Counts the pairs of half boards from two lists whose masks are disjoint. An item of work is a
// bucket of the longer list. It meets only the other's buckets with keys disjoint from its own.
//
// The rest of a mask is cut into chunks. For some members of the bucket, a table has a row for each
// value of a chunk, with a bit for each member that is disjoint from that value. So a half board of
// the other list, a probe, is tested against them all by the AND of a row of each table.
// A table's 32 rows are words, one in each bank of local memory, so a warp has no bank conflicts.

#define CHUNKS ((REST_BITS + CHUNK_BITS - 1) / CHUNK_BITS)
#define ROWS (1 << CHUNK_BITS)
#define TABLE_WORDS (CHUNKS * ROWS)
#define ROW_OF(mask, chunk) ((chunk) * ROWS + ((mask) >> (chunk) * CHUNK_BITS) % ROWS)

typedef struct {
    GLOBAL const u32 *members, *probes;
    GLOBAL const int *bounds;  // the bounds of the probes' buckets
    int member_count;
    int run;        // how many of those differ only below the key's lowest bit, and so are adjacent
    int free_bits;  // the bits above that one which are not in the key
} Item;

FUNCTION Item item_at(int index, GLOBAL const u32 *halves, GLOBAL const int *offsets,
                      GLOBAL const int *all_bounds, int first, int buckets) {
    int list = 2 * (index / buckets), key = index % buckets, stride = buckets + 1;
    all_bounds += first * stride;
    list += all_bounds[list * stride + buckets] < all_bounds[(list + 1) * stride + buckets];
    GLOBAL const int *bounds = all_bounds + list * stride;
    Item item;
    item.members = halves + offsets[list] + bounds[key];
    item.member_count = bounds[key + 1] - bounds[key];
    item.probes = halves + offsets[list ^ 1];
    item.bounds = all_bounds + (list ^ 1) * stride;
    item.run = lowest_bit(key | buckets);
    item.free_bits = (buckets - item.run) & ~key;
    return item;
}

// Returns the key that starts the next run of the probes' buckets, or 0 after the last.
FUNCTION int next_run(Item item, int key) { return (key - item.free_bits) & item.free_bits; }

// Makes the tables of up to 32 members. `bits` has room for 64 words.
FUNCTION void make_tables(GLOBAL const u32 *members, int count, SHARED_POINTER u32 *bits,
                          SHARED_POINTER u32 *tables) {
    SHARED_POINTER u32 *lacking = bits + 32;  // for each bit of a mask, the half boards without it
    u32 all = count < 32 ? (1u << count) - 1 : ~0u;
    for (int i = THREAD_IN_TEAM; i < 32; i += TEAM_SIZE) bits[i] = i < count ? members[i] : 0;
    TEAM_BARRIER();
    for (int bit = THREAD_IN_TEAM; bit < 32; bit += TEAM_SIZE) {
        u32 plane = 0;
#pragma unroll
        for (int i = 0; i < 32; i++) {
            if (!(bits[i] & 1u << bit)) plane |= 1u << i;
        }
        lacking[bit] = plane;
    }
    TEAM_BARRIER();
    for (int row = THREAD_IN_TEAM; row < ROWS; row += TEAM_SIZE) {
#pragma unroll
        for (int chunk = 0; chunk < CHUNKS; chunk++) {
            u32 disjoint = all;
#pragma unroll
            for (int bit = 0; bit < CHUNK_BITS; bit++)
                disjoint &= lacking[chunk * CHUNK_BITS + bit] | ((row >> bit & 1) - 1);
            tables[chunk * ROWS + row] = disjoint;
        }
    }
    TEAM_BARRIER();
}

FUNCTION u32 matches_of(u32 probe, SHARED_POINTER const u32 *tables, int words) {
    u32 found = 0;
#pragma unroll
    for (int word = 0; word < WORDS; word++) {
        if (word >= words) continue;
        u32 disjoint = ~0u;
#pragma unroll
        for (int chunk = 0; chunk < CHUNKS; chunk++)
            disjoint &= tables[word * TABLE_WORDS + ROW_OF(probe, chunk)];
        found += count_bits(disjoint);
    }
    return found;
}

FUNCTION u64 match_probes(Item item, SHARED_POINTER const u32 *tables, int words) {
    u64 found = 0;
    int key = 0;
    do {
        int end = item.bounds[key + item.run];
#pragma unroll 1
        for (int i = item.bounds[key] + THREAD_IN_TEAM; i < end; i += TEAM_SIZE)
            found += matches_of(item.probes[i], tables, words);
    } while ((key = next_run(item, key)));
    return found;
}

KERNEL match(GLOBAL const u32 *RESTRICT halves, GLOBAL const int *RESTRICT offsets,
             GLOBAL const int *RESTRICT all_bounds, int first, int count, int buckets,
             GLOBAL int *taken, GLOBAL u64 *RESTRICT totals) {
    SHARED u32 tables[WORDS * TABLE_WORDS];
    SHARED u32 bits[64] __attribute__((aligned(16)));
    u64 found = 0;
#if COOPERATIVE
    LOCAL int next;
    while (true) {
        if (THREAD_IN_TEAM == 0) next = EK_ATOMIC_INCREMENT(taken);
        TEAM_BARRIER();
        int index = next;
        TEAM_BARRIER();
        if (index >= count * buckets) break;
#else
    FOR_EACH_BY_TEAM(index, count * buckets) {
#endif
        Item item = item_at(index, halves, offsets, all_bounds, first, buckets);
        for (int done = 0; done < item.member_count; done += 32 * WORDS) {
            int words = min(WORDS, (item.member_count - done + 31) / 32);
            for (int word = 0; word < words; word++) {
                int from = done + 32 * word;
                make_tables(item.members + from, item.member_count - from, bits,
                            tables + word * TABLE_WORDS);
            }
            // Reads of several words overlap only if the compiler knows their number.
#pragma unroll
            for (int known = 1; known <= WORDS; known++) {
                if (known == words) found += match_probes(item, tables, known);
            }
        }
    }
    totals[THREAD_IN_GRID] += found;
}
