// The colour method for a GPU, with one item to a work group and its tables in local memory.
//
// The upper levels have few nodes. They are searched breadth first, through a bounded list for each
// level. A node with STAGES rows left is a subtree, and goes to a queue in local memory. Most nodes
// lie in those subtrees, which each thread searches in registers, as a pipeline with a stage for
// each row. All threads run the stages in the same fixed order, so they hardly diverge: a stage
// places a queen if it has a square left and the next stage has none, and otherwise does nothing.

typedef struct __attribute__((aligned(16))) {
    u32 columns;  // those that are available, below the number of the task
    u32 rising, falling;
    u32 untried;  // the squares left to try at this level
} Node;

// A subtree is STAGES + 1 fields of 16 bits, with the squares of its rows and its white columns.
#define SUBTREE_WORDS (STAGES / 2 + 1)

typedef struct {
    int table[CELLS];
    u32 queue[SUBTREE_WORDS][QUEUE];
    Level levels[2][MOST_LEVELS];
#if RANKED
    u8 low_ranks[256];
    u16 high_ranks[128];
#endif
    int made;     // counts the children of every level, and is never reset within an item
    int started;  // counts the subtrees that have been taken off the queue
    int item;
} Shared;

typedef struct {
    u32 untried[STAGES], white[STAGES];
    u32 later[STAGES][STAGES];  // [stage][row]: the squares of each later row, in the upper half
} Pipeline;

#if RANKED
// Where a table with gaps would not fit, a set's cell is its rank among those of its size.
FUNCTION int cell_of(u32 set, LOCAL_POINTER const Shared *shared) {
    return shared->high_ranks[set >> 9] + shared->low_ranks[set >> 1 & 255];
}

FUNCTION void rank_sets(int members, LOCAL_POINTER Shared *shared) {
    for (int part = THREAD_IN_GROUP; part < 256; part += GROUP_SIZE) {
        int low = 0, high = 0;
        for (int earlier = 0; earlier < part; earlier++) {
            int left = members - count_bits(earlier);
            low += count_bits(earlier) == count_bits(part);
            // The bytes of this constant are the numbers of ways to choose 0 to 7 bits of 8.
            high += left < 0 || left > 8 ? 0 : (u8)(0x081c3846381c0801 >> 8 * (left % 8));
        }
        shared->low_ranks[part] = low;
        if (part < 128) shared->high_ranks[part] = high;
    }
}
#else
FUNCTION int cell_of(u32 set, LOCAL_POINTER const Shared *shared) { return set >> 2; }
#endif

// Says whether the thread should stop. It is quicker if a warp's threads all stop together.
FUNCTION bool stops_with_warp(bool stops) {
#ifdef EK_PTX
    u32 any;
    asm volatile(
        "{ .reg .pred p; .reg .b32 active; setp.ne.u32 p, %1, 0; activemask.b32 active;"
        "  vote.sync.any.pred p, p, active; selp.u32 %0, 1, 0, p; }"
        : "=r"(any)
        : "r"((u32)stops));
    return any;
#else
    return stops;
#endif
}

FUNCTION Node child_of(Node parent, u32 queen, Level level) {
    Node child;
    child.columns = (parent.columns ^ queen) | level.opened;
    child.rising = parent.rising + queen * (1u << level.rising);
    child.falling = parent.falling + queen * (1u << level.falling);
    return child;
}

// Both functions go down a list from this thread's `cursor`, and return the node to resume at. A
// child's place is its number less `skipped`. If there is no such place, its parent keeps it.
FUNCTION int list_children(GLOBAL Node *parents, int cursor, LOCAL_POINTER const Level *levels,
                           int skipped, LOCAL_POINTER Shared *shared) {
    Level level = levels[0], next = levels[1];
    for (; cursor >= 0; cursor -= GROUP_SIZE) {
        Node parent = parents[cursor];
        for (u32 left = parent.untried; left; left &= left - 1) {
            Node child = child_of(parent, lowest_bit(left), level);
            child.untried = CHOICES(next, child.columns, child.rising, child.falling);
            if (!child.untried) continue;
            int place = EK_ATOMIC_INCREMENT(&shared->made) - skipped;
            if (place >= LIST) {
                parents[cursor].untried = left;
                return cursor;
            }
            parents[LIST + place] = child;
        }
    }
    return cursor;
}

FUNCTION int queue_children(GLOBAL Node *parents, int cursor, LOCAL_POINTER const Level *levels,
                            int skipped, u32 flip, LOCAL_POINTER Shared *shared) {
    Level level = levels[0], last[STAGES];
#pragma unroll
    for (int row = 0; row < STAGES; row++) last[row] = levels[1 + row];
    for (; cursor >= 0; cursor -= GROUP_SIZE) {
        Node parent = parents[cursor];
        for (u32 left = parent.untried; left; left &= left - 1) {
            Node child = child_of(parent, lowest_bit(left), level);
            u32 fields[2 * SUBTREE_WORDS] = {0};
            bool alive = true;
#pragma unroll
            for (int row = 0; row < STAGES; row++) {
                fields[row] = CHOICES(last[row], child.columns, child.rising, child.falling);
                alive &= fields[row] != 0;
            }
            if (!alive) continue;
            int place = EK_ATOMIC_INCREMENT(&shared->made) - skipped;
            if (place >= QUEUE) {
                parents[cursor].untried = left;
                return cursor;
            }
            fields[STAGES] = child.columns ^ flip;
#pragma unroll
            for (int word = 0; word < SUBTREE_WORDS; word++)
                shared->queue[word][place] = fields[2 * word] + fields[2 * word + 1] * 0x10000;
        }
    }
    return cursor;
}

FUNCTION void start_subtree(Pipeline *pipeline, int place, LOCAL_POINTER const Shared *shared) {
#pragma unroll
    for (int field = 0; field <= STAGES; field++) {
        u32 word = shared->queue[field / 2][place];
        u32 low = field % 2 ? word >> 16 : word & 0xffff, high = field % 2 ? word : word << 16;
        if (field == 0) pipeline->untried[0] = low;
        else if (field == STAGES) pipeline->white[0] = low;
        else pipeline->later[0][field] = high;
    }
}

// A queen times `attacks[stage][row]` has the squares that she attacks there, in the upper half.
FUNCTION void advance(Pipeline *pipeline, int stage, const u32 attacks[STAGES][STAGES]) {
    u32 untried = pipeline->untried[stage];
    if (!untried || pipeline->untried[stage + 1]) return;
    u32 queen = lowest_bit(untried);
    pipeline->untried[stage] = untried - queen;
    pipeline->white[stage + 1] = pipeline->white[stage] ^ queen;
#pragma unroll
    for (int row = stage + 1; row < STAGES; row++) {
        u32 squares = pipeline->later[stage][row] & ~(queen * attacks[stage][row]);
        if (row == stage + 1) pipeline->untried[row] = squares >> 16;
        else pipeline->later[stage + 1][row] = squares;
    }
}

// The last stage completes a placement, and counts it in its cell or returns the cell.
FUNCTION u32 complete(Pipeline *pipeline, bool reads, LOCAL_POINTER Shared *shared) {
    u32 untried = pipeline->untried[STAGES - 1], found = 0;
    int cell = cell_of(pipeline->white[STAGES - 1] ^ lowest_bit(untried), shared);
    if (untried && reads) found = shared->table[cell];
    if (untried && !reads) EK_ATOMIC_INCREMENT(&shared->table[cell]);
    pipeline->untried[STAGES - 1] = untried & (untried - 1);
    return found;
}

// Searches subtrees until the queue is empty. A thread then keeps what it has for the next call,
// unless this one is the `last`. Returns the sum of the cells that it read.
FUNCTION u64 search_subtrees(Pipeline *pipeline, int queued, bool last, bool reads,
                             LOCAL_POINTER const Level *levels, LOCAL_POINTER Shared *shared) {
    u32 attacks[STAGES][STAGES];
#pragma unroll
    for (int stage = 0; stage < STAGES; stage++) {
#pragma unroll
        for (int row = stage + 1; row < STAGES; row++) {
            int apart = ((int)levels[row].rising - (int)levels[stage].rising) & 31;
            apart = min(apart, 32 - apart);
            u32 pattern = 0x10000u | 0x10000u << apart | 0x10000u >> apart;
            attacks[stage][row] = levels[row].free == 1 ? 0 : pattern;
        }
    }
    u64 total = 0;
    bool starved = false;
    while (true) {
        if (!pipeline->untried[0]) {
            int place = EK_ATOMIC_INCREMENT(&shared->started);
            starved = place >= queued;
            if (!starved) start_subtree(pipeline, place, shared);
        }
        if (stops_with_warp(starved)) {
            u32 left = 0;
#pragma unroll
            for (int stage = 0; stage < STAGES; stage++) left |= pipeline->untried[stage];
            if (!last || !stops_with_warp(left != 0)) return total;
        }
        u32 found = 0;
#pragma unroll
        for (int step = 0; step < STEPS; step++) {
            int stage = (int)((u64)SCHEDULE >> 2 * step & 3);
            if (stage < STAGES - 1) advance(pipeline, stage, attacks);
            else found += complete(pipeline, reads, shared);
        }
        total += found;
    }
}

KERNEL count_colourings(COLOUR_ARGUMENTS) {
    LOCAL Shared shared;
    if (GROUP_IN_GRID >= workers) return;
    GLOBAL Node *lists = (GLOBAL Node *)(scratch + (i64)GROUP_IN_GRID * scratch_words);
    Total total = {0, 0};
    while (true) {
        if (THREAD_IN_GROUP == 0) {
            shared.item = first + EK_ATOMIC_INCREMENT(taken);
            shared.made = 0;
        }
        LOCAL_BARRIER();
        int item = shared.item;
        if (item >= end) break;
        Colouring colouring = colouring_of(item, colourings, count);
        int odd_start = colouring.odd_start + (item - colouring.first_item) * batch;
        int tasks = min(batch, colouring.odd_stop - odd_start), bits = even_columns(size) + 1;
        int cells = RANKED ? CELLS : tasks << (bits - 2);

        for (int i = THREAD_IN_GROUP; i < 2 * MOST_LEVELS; i += GROUP_SIZE) {
            int pass = i / MOST_LEVELS, depth = i % MOST_LEVELS;
            Colour colour = colour_of(colouring.rows, size, pass);
            shared.levels[pass][depth] = level_of(colour, depth, free, size);
        }
        for (int cell = THREAD_IN_GROUP; cell < cells; cell += GROUP_SIZE)
            shared.table[cell] = colouring.has_every_even_set ? 0 : UNWANTED;
#if RANKED
        rank_sets(count_bits(colouring.rows & 0x55555555u), &shared);
#endif
        LOCAL_BARRIER();
        int even_stop = colouring.has_every_even_set ? 0 : colouring.even_stop;
        for (int i = colouring.even_start + THREAD_IN_GROUP; i < even_stop; i += GROUP_SIZE) {
            u32 set = sets[i];
            for (int task = 0; task < tasks; task++)
                shared.table[cell_of(task << bits | set, &shared)] = 0;
        }

        int made = 0;
        for (int pass = 0; pass < 2; pass++) {
            Colour colour = colour_of(colouring.rows, size, pass);
            LOCAL_POINTER const Level *levels = shared.levels[pass];
            int last_listed = colour.odd_levels + max(count_bits(colour.even_rows) - STAGES, 0) - 1;
            int cursors[MOST_LEVELS];
            cursors[0] = tasks - 1 - THREAD_IN_GROUP;
            for (int task = cursors[0]; task >= 0; task -= GROUP_SIZE) {
                Node root = {first_columns(colour, sets[odd_start + task], task, size), 0, 0, 0};
                root.untried = root.columns & levels[0].free;
                lists[task] = root;
            }
            Pipeline pipeline = {{0}};
            int queued = 0;
            u32 unfinished = 1;  // a bit for each level whose list has parents left
            do {
                int depth = 63 - leading_zeros(unfinished);
                GLOBAL Node *parents = lists + depth * LIST;
                bool queues = depth == last_listed;
                if (THREAD_IN_GROUP == 0) shared.started = 0;
                cursors[depth] =
                    queues ? queue_children(parents, cursors[depth], levels + depth, made - queued,
                                            colour.flip, &shared)
                           : list_children(parents, cursors[depth], levels + depth, made, &shared);
                GLOBAL_BARRIER();
                LOCAL_BARRIER();
                int children = shared.made - made;
                made += children;
                if (queues) queued += children;
                bool full = queues ? queued > QUEUE : children > LIST;
                if (!full) unfinished ^= 1u << depth;
                if (!queues && children) {
                    unfinished |= 2u << depth;
                    cursors[depth + 1] = min(children, LIST) - 1 - THREAD_IN_GROUP;
                }
                if (queued > QUEUE || !unfinished) {
                    LOCAL_POINTER const Level *last = levels + last_listed + 1;
                    queued = min(queued, QUEUE);
                    if (pass == 0) {
                        search_subtrees(&pipeline, queued, !unfinished, false, last, &shared);
                    } else {
                        u64 found = search_subtrees(&pipeline, queued, !unfinished, true, last, &shared);
                        add_to(&total, found * colouring.weight);
                    }
                    queued = 0;
                }
                LOCAL_BARRIER();
            } while (unfinished);
            int pruned = pass == 0 && !colouring.has_every_even_set ? cells : 0;
            for (int cell = THREAD_IN_GROUP; cell < pruned; cell += GROUP_SIZE)
                shared.table[cell] = max(shared.table[cell], 0);
        }
    }

    GLOBAL Total *parts = (GLOBAL Total *)lists;
    parts[THREAD_IN_GROUP] = total;
    GLOBAL_BARRIER();
    if (THREAD_IN_GROUP == 0) {
        total = totals[GROUP_IN_GRID];
        for (int thread = 0; thread < GROUP_SIZE; thread++) {
            add_to(&total, parts[thread].low);
            total.high += parts[thread].high;
        }
        totals[GROUP_IN_GRID] = total;
    }
}
