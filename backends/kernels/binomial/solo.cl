// Rolls back the time value with one thread an option, in vectors. A pass takes two steps, from
// the even levels over the odd ones and back, and stores only the even.

// What wraps round from the first lane meets the source of minus infinity above the window.
typedef struct {
    vector time_value;   // at an even level
    vector even_source;  // at that level
    vector odd_source;   // one level up
} Cell;

FUNCTION void take_two_steps(GLOBAL Cell *cells, int depth, vector down, vector up) {
    GLOBAL Cell *last = cells + depth - 1;
    vector here = cells->time_value, wrapped = FROM_NEXT_LANE(here);
    vector waiting = WAITING(down, last->time_value, up, wrapped, last->odd_source);
    vector last_odd = OR_EXERCISE(waiting), odd_below = FROM_PREVIOUS_LANE(last_odd);
#pragma unroll 2
    for (GLOBAL Cell *cell = cells; cell < last; cell++) {
        vector above = cell[1].time_value;
        waiting = WAITING(down, here, up, above, cell->odd_source);
        vector odd_above = OR_EXERCISE(waiting);
        waiting = WAITING(down, odd_below, up, odd_above, cell->even_source);
        cell->time_value = OR_EXERCISE(waiting);
        here = above;
        odd_below = odd_above;
    }
    waiting = WAITING(down, odd_below, up, last_odd, last->even_source);
    last->time_value = OR_EXERCISE(waiting);
}

KERNEL value_solo(VALUING_ARGUMENTS, GLOBAL const Window *windows, int smooth, int max_depth,
                  GLOBAL Cell *scratch) {
    FOR_EACH_ITEM(slot, count) {
        int row = ROW_IN_SLOT(slot);
        if (row < 0) continue;
        GLOBAL Cell *cells = scratch + (i64)THREAD_IN_GRID * max_depth;
        Lattice lattice = lattices[row];
        Window window = windows[row];
        Step step = step_of(lattice.spread, lattice.tilt, lattice.rate);
        Kink kink = kink_of(lattice, step, window);
        int depth = (nodes_in(window) + LANES - 1) / LANES;

        int left = steps - smooth;
        LastStep last = last_step_of(lattice);
        real below = 0;
        for (int lane = 0; lane < LANES; lane++) {
            for (int i = 0; i < depth; i++) {
                int level = window.bottom + 2 * (lane * depth + i);
                real source = source_at(level, lattice, step, window, kink);
                real above =
                    smooth ? first_time_value(level + (left & 1), lattice, last, window) : 0;
                real carried = carried_in(below, above, step, left);
                lanes_of(&cells[i].time_value)[lane] = before_passes(carried, source, left);
                below = above;
                lanes_of(&cells[i].even_source)[lane] = source;
                source = source_at(level + 1, lattice, step, window, kink);
                lanes_of(&cells[i].odd_source)[lane] = source;
            }
        }

        real down_carried = 0, up_carried = 0;
        for (int pass = 0; pass < left / 2; pass++) {
            vector down = next_weight(step.down, &down_carried);
            vector up = next_weight(step.up, &up_carried);
            take_two_steps(cells, depth, down, up);
        }

        int root = -window.bottom / 2;
        real time_value = lanes_of(&cells[root % depth].time_value)[root / depth];
        values[row] = value_at_root(lattice, time_value);
    }
}
