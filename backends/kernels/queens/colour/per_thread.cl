// The colour method with one item to a thread, which has its own tables and a list of nodes for
// each level. A step gives each of the last BATCH nodes of a list its next child. They do not wait
// for each other, and no branch depends on a node, so a CPU takes LANES of them at once. With
// LANES = 1 it serves devices whose threads cannot share an item.
//
// A level takes a step only while the next has fewer than BATCH nodes, which bounds every list.

#define LIST (2 * BATCH + LANES)

typedef struct {
    u32 columns[LIST];  // those that are available, below the number of the task
    u32 rising[LIST], falling[LIST];
    u32 untried[LIST];  // the squares left to try at this level
    Level level;
    int count, padding[3];
} List;

// Each thread has one in scratch, as PoCL would put a whole group's private arrays on one stack.
// The tables follow it.
typedef struct {
    List lists[MOST_LEVELS];
    u32 cells[BATCH + LANES];
} Workspace;
typedef char workspace_fits[sizeof(Workspace) <= 4 * WORKSPACE_WORDS ? 1 : -1];

// Takes a step at a level that is not the last. The last level's nodes need no diagonals.
FUNCTION void place_queens(GLOBAL List *list, bool next_is_last) {
    GLOBAL List *children = list + 1;
    Level level = list->level, next = children->level;
    i64 end = list->count, kept = max(list->count - BATCH, 0), made = children->count;
    for (i64 i = kept; i < end; i += LANES) {
        Lanes columns = AT(list->columns, i), rising = AT(list->rising, i);
        Lanes falling = AT(list->falling, i), untried = AT(list->untried, i);
        Lanes real = FIRST_LANES(end - i);
        Lanes left = untried & (untried - 1), queen = untried ^ left;

        Selection unfinished = nonzero(left & real);
        AT(list->columns, kept) = packed(columns, unfinished);
        AT(list->rising, kept) = packed(rising, unfinished);
        AT(list->falling, kept) = packed(falling, unfinished);
        AT(list->untried, kept) = packed(left, unfinished);
        kept += unfinished.count;

        columns = (columns ^ queen) | level.opened;
        rising |= queen << level.rising;
        falling |= queen << level.falling;
        untried = CHOICES(next, columns, rising, falling) & real;
        Selection alive = nonzero(untried);
        AT(children->columns, made) = packed(columns, alive);
        AT(children->untried, made) = packed(untried, alive);
        if (!next_is_last) {
            AT(children->rising, made) = packed(rising, alive);
            AT(children->falling, made) = packed(falling, alive);
        }
        made += alive.count;
    }
    list->count = kept;
    children->count = made;
}

// Takes a step at the last level. It counts each placement in its cell, or sums their cells.
FUNCTION u64 complete(GLOBAL List *list, u32 flip, bool reads, GLOBAL u32 *cells,
                      GLOBAL int *table) {
    i64 end = list->count, count = min(list->count, BATCH), start = end - count, kept = start;
    for (i64 i = start; i < end; i += LANES) {
        Lanes columns = AT(list->columns, i), untried = AT(list->untried, i);
        Lanes left = untried & (untried - 1);
        AT(cells, i - start) = (columns ^ untried ^ left ^ flip) >> 2;
        Selection unfinished = nonzero(left & FIRST_LANES(end - i));
        AT(list->columns, kept) = packed(columns, unfinished);
        AT(list->untried, kept) = packed(left, unfinished);
        kept += unfinished.count;
    }
    list->count = kept;
    u64 found = 0;
    if (reads) {
#pragma unroll 4
        for (i64 i = 0; i < count; i++) found += (u32)table[cells[i]];
    } else {
#pragma unroll 4
        for (i64 i = 0; i < count; i++) table[cells[i]]++;
    }
    return found;
}

// Places one colour in every way.
FUNCTION void place_colour(Item item, int pass, GLOBAL const u16 *sets, GLOBAL const u16 *free,
                           int size, GLOBAL Workspace *own, GLOBAL int *table, Total *total) {
    Colour colour = colour_of(item, size, pass);
    GLOBAL List *lists = own->lists;
    int last = colour.odd_levels + max(count_bits(colour.even_rows), 1) - 1;
    for (int depth = 0; depth <= last; depth++) {
        lists[depth].level = level_of(colour, depth, free, size);
        lists[depth].count = 0;
    }
    for (int task = 0; task < item.tasks; task++) {
        int place = lists->count;
        lists->columns[place] = first_columns(item, colour, task, sets, size);
        lists->rising[place] = lists->falling[place] = 0;
        lists->untried[place] = lists->columns[place] & lists->level.free;
        lists->count += lists->untried[place] != 0;
    }
    // The deepest list with a whole batch goes next, or if there is none, the first with any node.
    for (int top = 0, depth = 0; top <= last;) {
        if (depth == last) {
            u64 found = complete(lists + last, colour.flip, pass, own->cells, table);
            add_to(total, found * item.weight);
        } else if (depth + 1 == last) {
            place_queens(lists + depth, true);
        } else {
            place_queens(lists + depth, false);
        }
        depth += depth < last;
        while (depth > top && lists[depth].count < BATCH) depth--;
        while (depth == top && top <= last && !lists[top].count) depth = ++top;
    }
}

KERNEL count_colourings(COLOUR_ARGUMENTS) {
    if (THREAD_IN_GRID >= workers) return;
    GLOBAL u32 *own = scratch + (i64)THREAD_IN_GRID * scratch_words;
    GLOBAL int *table = (GLOBAL int *)own + WORKSPACE_WORDS;
    Total total = totals[THREAD_IN_GRID];
    for (int index = NEXT_TASK(NO_TASK_YET); index < end; index = NEXT_TASK(index)) {
        Item item = item_at(index, colourings, count, most_tasks, size);
        for (int cell = 0; cell < item.cells; cell++) table[cell] = item.selects ? UNWANTED : 0;
        for (int i = 0; i < item.selects; i++) {
            u32 set = selected_set(item, i, sets, size);
            for (int task = 0; task < item.tasks; task++)
                table[(task << task_shift(size) | set) >> 2] = 0;
        }
        for (int pass = 0; pass < 2; pass++) {
            place_colour(item, pass, sets, free, size, (GLOBAL Workspace *)own, table, &total);
            int marked = pass == 0 && item.selects ? item.cells : 0;
            for (int cell = 0; cell < marked; cell++) table[cell] = max(table[cell], 0);
        }
    }
    totals[THREAD_IN_GRID] = total;
}
