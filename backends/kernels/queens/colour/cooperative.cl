// The colour method for a GPU, with one item to a work group and its tables in local memory.
//
// The upper levels have few nodes. They are searched breadth first, through a list of LIST nodes
// for each level, and the deepest list that has parents left goes next. A node with STAGES rows
// left goes to the queue of subtrees.h, which is searched whenever it is full.

typedef struct __attribute__((aligned(16))) {
    u32 columns;  // those that are available, below the number of the task
    u32 rising, falling;
    u32 untried;  // the squares left to try at this level
} Node;

FUNCTION Node child_of(Node parent, u32 queen, Level level) {
    Node child;
    child.columns = (parent.columns ^ queen) | level.opened;
    child.rising = parent.rising + (queen << level.rising);
    child.falling = parent.falling + (queen << level.falling);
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
    Level level = levels[0], later[STAGES];
#pragma unroll
    for (int row = 0; row < STAGES; row++) later[row] = levels[1 + row];
    for (; cursor >= 0; cursor -= GROUP_SIZE) {
        Node parent = parents[cursor];
        for (u32 left = parent.untried; left; left &= left - 1) {
            Node child = child_of(parent, lowest_bit(left), level);
            u32 squares[STAGES];
            bool alive = true;
#pragma unroll
            for (int row = 0; row < STAGES; row++) {
                squares[row] = CHOICES(later[row], child.columns, child.rising, child.falling);
                alive &= squares[row] != 0;
            }
            if (!alive) continue;
            int place = EK_ATOMIC_INCREMENT(&shared->made) - skipped;
            if (place >= QUEUE) {
                parents[cursor].untried = left;
                return cursor;
            }
            queue_subtree(squares, child.columns ^ flip, place, shared);
        }
    }
    return cursor;
}

// Plans the levels of both colours, and clears the cells that are wanted.
FUNCTION void prepare(GLOBAL const u16 *sets, GLOBAL const u16 *free, int size,
                      LOCAL_POINTER Shared *shared) {
    Item item = shared->item;
#pragma unroll 1
    for (int i = THREAD_IN_GROUP; i < 2 * MOST_LEVELS; i += GROUP_SIZE) {
        int pass = i / MOST_LEVELS, depth = i % MOST_LEVELS;
        shared->levels[pass][depth] = level_of(colour_of(item, size, pass), depth, free, size);
    }
#pragma unroll 1
    for (int cell = THREAD_IN_GROUP; cell < min(item.cells, CELLS); cell += GROUP_SIZE)
        shared->table[cell] = item.selects ? UNWANTED : 0;
#if RANKED
    rank_sets(count_bits(colour_of(item, size, 1).even_rows), shared);
#endif
    LOCAL_BARRIER();
#pragma unroll 1
    for (int i = THREAD_IN_GROUP; i < item.selects; i += GROUP_SIZE) {
        u32 set = selected_set(item, i, sets, size);
#pragma unroll 1
        for (int task = 0; task < item.tasks; task++)
            shared->table[cell_of(task << task_shift(size) | set, shared)] = 0;
    }
}

// Places one colour in every way. `made` is this thread's copy of the group's count of children.
FUNCTION void place_colour(int pass, GLOBAL const u16 *sets, int size, GLOBAL Node *lists,
                           int *made, Total *total, LOCAL_POINTER Shared *shared) {
    Item item = shared->item;
    Colour colour = colour_of(item, size, pass);
    LOCAL_POINTER const Level *levels = shared->levels[pass];
    int listed = colour.odd_levels + max(count_bits(colour.even_rows) - STAGES, 0);
    int cursors[MOST_LEVELS];
    cursors[0] = item.tasks - 1 - THREAD_IN_GROUP;
#pragma unroll 1
    for (int task = cursors[0]; task >= 0; task -= GROUP_SIZE) {
        u32 columns = first_columns(item, colour, task, sets, size);
        Node root = {columns, 0, 0, columns & levels[0].free};
        lists[task] = root;
    }
    Pipeline pipeline = {{0}, {0}, {{0}}, (LOCAL_POINTER u8 *)shared->table};
    int queued = 0;
    u32 unfinished = 1;  // a bit for each level whose list has parents left
    do {
        int depth = 63 - leading_zeros(unfinished), cursor = cursors[depth];
        GLOBAL Node *parents = lists + depth * LIST;
        bool queues = depth + 1 == listed;
        if (THREAD_IN_GROUP == 0) shared->started = 0;
        LOCAL_POINTER const Level *own = levels + depth;
        cursors[depth] =
            queues ? queue_children(parents, cursor, own, *made - queued, colour.flip, shared)
                   : list_children(parents, cursor, own, *made, shared);
        GLOBAL_BARRIER();
        LOCAL_BARRIER();
        int children = shared->made - *made;
        *made += children;
        if (queues) queued += children;
        if (queues ? queued <= QUEUE : children <= LIST) unfinished ^= 1u << depth;
        if (!queues && children) {
            unfinished |= 2u << depth;
            cursors[depth + 1] = min(children, LIST) - 1 - THREAD_IN_GROUP;
        }
        if (queued > QUEUE || !unfinished) {
            int count = min(queued, QUEUE);
            LOCAL_POINTER const Level *rows = levels + listed;
            u64 found = pass ? search_subtrees(&pipeline, count, !unfinished, true, rows, shared)
                             : search_subtrees(&pipeline, count, !unfinished, false, rows, shared);
            add_to(total, found * shared->item.weight);
            queued = 0;
        }
        LOCAL_BARRIER();
    } while (unfinished);
}

// Four groups fit an H100's compute unit if each thread has at most 64 registers. This holds CUDA
// to that. For the same reason, the loops that take little of the time are not unrolled.
#ifndef EK_ALL_REGISTERS
#define EK_ALL_REGISTERS
#endif

KERNEL EK_ALL_REGISTERS count_colourings(COLOUR_ARGUMENTS) {
    LOCAL Shared shared;
    if (GROUP_IN_GRID >= workers) return;
    GLOBAL Node *lists = (GLOBAL Node *)(scratch + (i64)GROUP_IN_GRID * scratch_words);
    Total total = {0, 0};
    while (true) {
        if (THREAD_IN_GROUP == 0) {
            int index = first + EK_ATOMIC_INCREMENT(taken);
            shared.item.tasks = shared.made = 0;
            if (index < end) shared.item = item_at(index, colourings, count, most_tasks, size);
        }
        LOCAL_BARRIER();
        if (!shared.item.tasks) break;
        prepare(sets, free, size, &shared);
        int made = 0;
        for (int pass = 0; pass < 2; pass++) {
            int marked = pass == 1 && shared.item.selects ? min(shared.item.cells, CELLS) : 0;
#pragma unroll 1
            for (int cell = THREAD_IN_GROUP; cell < marked; cell += GROUP_SIZE)
                shared.table[cell] = max(shared.table[cell], 0);
            place_colour(pass, sets, size, lists, &made, &total, &shared);
        }
    }

    GLOBAL Total *parts = (GLOBAL Total *)lists;
    parts[THREAD_IN_GROUP] = total;
    GLOBAL_BARRIER();
    if (THREAD_IN_GROUP == 0) {
        total = totals[GROUP_IN_GRID];
#pragma unroll 1
        for (int thread = 0; thread < GROUP_SIZE; thread++) {
            add_to(&total, parts[thread].low);
            total.high += parts[thread].high;
        }
        totals[GROUP_IN_GRID] = total;
    }
}
