// Searches the last STAGES rows of a colour in a GPU thread's registers, as a pipeline with a stage
// for each row. All threads run the stages in one fixed order, so they hardly diverge: a stage
// places a queen if it has a square left and the next stage has none, and otherwise does nothing.
// Threads take these subtrees from their group's queue, and share its table.

#define STAGES 4

typedef struct {
    int table[CELLS + 1];  // the last cell takes the counts of threads that have no placement
    // A subtree is the squares of each of its rows, and then its set of columns, in 16 bits each.
    u32 queue[3][QUEUE];
    Level levels[2][MOST_LEVELS];
#if RANKED
    u8 low_ranks[256];
    u16 high_ranks[128];
#endif
    Item item;    // it has no tasks if none is left
    int made;     // counts the children of every level, and is never reset within an item
    int started;  // counts the subtrees that have been taken off the queue
} Shared;
typedef char shared_fits[sizeof(Shared) <= LOCAL_BYTES ? 1 : -1];

typedef struct {
    u32 untried[STAGES], set[STAGES];
    u32 later[STAGES][STAGES];  // [stage][row]: the squares of each later row, in the upper half
    LOCAL_POINTER u8 *cell;     // the address of the last stage's set, without its last queen
} Pipeline;

#if RANKED
// Where a table with gaps would not fit, a set's cell is its rank among the sets of its size.
FUNCTION int cell_of(u32 set, LOCAL_POINTER const Shared *shared) {
    return shared->high_ranks[set >> 9] + shared->low_ranks[set >> 1 & 255];
}

// Byte k of this is the number of ways to choose k bits of 8, for k up to 7.
#define WAYS_IN_A_BYTE 0x081c3846381c0801

FUNCTION void rank_sets(int members, LOCAL_POINTER Shared *shared) {
    for (int part = THREAD_IN_GROUP; part < 256; part += GROUP_SIZE) {
        int low = 0, high = 0;
        for (int earlier = 0; earlier < part; earlier++) {
            int left = members - count_bits(earlier);
            low += count_bits(earlier) == count_bits(part);
            high += left < 0 || left > 8 ? 0 : (u8)(WAYS_IN_A_BYTE >> 8 * (left % 8));
        }
        shared->low_ranks[part] = low;
        if (part < 128) shared->high_ranks[part] = high;
    }
}
#else
FUNCTION int cell_of(u32 set, LOCAL_POINTER const Shared *shared) { return set >> 2; }
#endif

// Says if this is true in any thread of the warp, or without PTX, in this thread. The callers are
// right either way, but quicker if a warp's threads stop together.
FUNCTION bool in_any_thread(bool own) {
#ifdef EK_PTX
    u32 any;
    asm volatile(
        "{ .reg .pred p; .reg .b32 active; setp.ne.u32 p, %1, 0; activemask.b32 active;"
        "  vote.sync.any.pred p, p, active; selp.u32 %0, 1, 0, p; }"
        : "=r"(any)
        : "r"((u32)own));
    return any;
#else
    return own;
#endif
}

FUNCTION void queue_subtree(const u32 squares[STAGES], u32 set, int place,
                            LOCAL_POINTER Shared *shared) {
    shared->queue[0][place] = squares[0] + squares[1] * 0x10000;
    shared->queue[1][place] = squares[2] + squares[3] * 0x10000;
    shared->queue[2][place] = set;
}

FUNCTION void start_subtree(Pipeline *pipeline, int place, LOCAL_POINTER const Shared *shared) {
    pipeline->untried[0] = shared->queue[0][place] & 0xffff;
    pipeline->later[0][1] = shared->queue[0][place];
    pipeline->later[0][2] = shared->queue[1][place] << 16;
    pipeline->later[0][3] = shared->queue[1][place];
    pipeline->set[0] = shared->queue[2][place];
}

// A queen's bit times the result has the squares that she attacks in `other`, in its upper half.
FUNCTION u32 attack_pattern(Level own, Level other) {
    if (other.free == FILLER) return 0;
    int apart = distance_between(own.rising, other.rising);
    return attacked(0x10000, apart);
}

FUNCTION void advance(Pipeline *pipeline, int stage, const u32 patterns[STAGES][STAGES],
                      LOCAL_POINTER Shared *shared) {
    u32 untried = pipeline->untried[stage];
    if (!untried || pipeline->untried[stage + 1]) return;
    u32 queen = lowest_bit(untried), set = pipeline->set[stage] ^ queen;
    pipeline->untried[stage] = untried - queen;
    pipeline->set[stage + 1] = set;
    if (stage + 2 == STAGES) pipeline->cell = (LOCAL_POINTER u8 *)shared->table + (set & ~3u);
#pragma unroll
    for (int row = stage + 1; row < STAGES; row++) {
        u32 squares = pipeline->later[stage][row] & ~(queen * patterns[stage][row]);
        if (row == stage + 1) pipeline->untried[row] = squares >> 16;
        else pipeline->later[stage + 1][row] = squares;
    }
}

// The last stage completes a placement, and counts it in its cell or adds that cell to `found`.
FUNCTION void complete(Pipeline *pipeline, bool reads, u32 *found, LOCAL_POINTER Shared *shared) {
    u32 untried = pipeline->untried[STAGES - 1], queen = untried & ~(untried - 1);
#if RANKED
    LOCAL_POINTER int *cell = shared->table + cell_of(pipeline->set[STAGES - 1] ^ queen, shared);
#else
    u32 bytes = queen & ~3u;
    LOCAL_POINTER u8 *address = reads ? pipeline->cell + bytes : pipeline->cell - bytes;
    LOCAL_POINTER int *cell = (LOCAL_POINTER int *)address;
#endif
    if (reads && untried) *found += *cell;
    if (!reads) EK_ATOMIC_INCREMENT(untried ? cell : shared->table + CELLS);  // needs no branch
    pipeline->untried[STAGES - 1] = untried & (untried - 1);
}

// Later stages have more nodes, and so more turns. That is truer of the colour that fills the
// table, which has the fewer queens.
FUNCTION u32 run_stages(Pipeline *pipeline, bool reads, const u32 patterns[STAGES][STAGES],
                        LOCAL_POINTER Shared *shared) {
    u32 found = 0;
#pragma unroll
    for (int turn = 0; turn < 4; turn++) {
        if (turn % 2 == 0) advance(pipeline, 0, patterns, shared);
        advance(pipeline, 1, patterns, shared);
#pragma unroll
        for (int again = 0; again < (reads ? 1 : 2); again++) {
            advance(pipeline, 2, patterns, shared);
            complete(pipeline, reads, &found, shared);
            complete(pipeline, reads, &found, shared);
        }
    }
    return found;
}

// Searches subtrees until the queue is empty. A thread then keeps what it has for the next call,
// unless this one is the `last`. Returns the sum of the cells that it read.
FUNCTION u64 search_subtrees(Pipeline *pipeline, int queued, bool last, bool reads,
                             LOCAL_POINTER const Level *levels, LOCAL_POINTER Shared *shared) {
    u32 patterns[STAGES][STAGES];
#pragma unroll
    for (int stage = 0; stage < STAGES; stage++) {
#pragma unroll
        for (int row = stage + 1; row < STAGES; row++)
            patterns[stage][row] = attack_pattern(levels[stage], levels[row]);
    }
    u64 total = 0;
    for (int place = -1;; total += run_stages(pipeline, reads, patterns, shared)) {
        if (!pipeline->untried[0]) {
            place = EK_ATOMIC_INCREMENT(&shared->started);
            if (place < queued) start_subtree(pipeline, place, shared);
        }
        if (!in_any_thread(place >= queued)) continue;
        u32 left = 0;
#pragma unroll
        for (int stage = 0; stage < STAGES; stage++) left |= pipeline->untried[stage];
        if (!last || !in_any_thread(left != 0)) return total;
    }
}
