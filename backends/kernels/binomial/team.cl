// Rolls back the time value with a team of threads an option: the shape for a GPU.
//
// Each thread keeps TILE consecutive nodes and their sources in registers, and trades one value
// with a neighbour each step. A team is a ring: what wraps round from its first thread meets the
// source of minus infinity above the window. Teams lie within a warp and trade by shuffles where
// MAILBOX is 0; else they lie within a group of at most MAILBOX threads, and use local memory.
// Threads with no option run along, because all must reach each shuffle or barrier.

#if MAILBOX
#define SPAN GROUP_SIZE
// Steps alternate between two mailboxes, so one barrier a step is enough.
FUNCTION real trade(LOCAL_POINTER real *mailbox, real value, int neighbour) {
    mailbox[THREAD_IN_GROUP] = value;
    LOCAL_BARRIER();
    return mailbox[neighbour];
}
#define TRADE(parity, value, neighbour) trade(mailboxes + (parity) * MAILBOX, value, neighbour)
#else
#define SPAN WARP_SIZE
#define TRADE(parity, value, neighbour) shuffle(value, neighbour)
#endif

FUNCTION real or_exercise(real waiting) {
#if REAL_BYTES == 8 && defined(WARP_SIZE)
    // One integer instruction, and none on the busy 64-bit unit. A negative number becomes one
    // below 1e-313, which value_at_root drops.
    return with_high_word(waiting, max(high_word(waiting), 0));
#elif defined(WARP_SIZE)
    return fmax(waiting, REAL(0));
#else
    return LARGER(waiting, 0);
#endif
}

KERNEL value_team(VALUING_ARGUMENTS, GLOBAL const Window *windows, int team_size) {
#if MAILBOX
    LOCAL real mailboxes[2 * MAILBOX];
#endif
    int teams_in_span = SPAN / team_size, teams_in_group = GROUP_SIZE / SPAN * teams_in_span;
    int lane = THREAD_IN_GROUP % SPAN, team = lane / team_size, place = lane % team_size;
    int has_team = team < teams_in_span;
    int next = has_team ? lane - place + (place + 1) % team_size : lane;
    int previous = has_team ? lane - place + (place + team_size - 1) % team_size : lane;
    team += THREAD_IN_GROUP / SPAN * teams_in_span;

    for (int base = GROUP_IN_GRID * teams_in_group; base < count;
         base += GRID_SIZE * teams_in_group) {
        int row = has_team ? ROW_IN_SLOT(base + team) : -1;
        Lattice lattice = lattices[max(row, 0)];
        Window window = {0, -1};
        if (row >= 0) window = windows[row];
        Step step = step_of(lattice);
        Kink kink = kink_of(lattice, step, window);
        int lowest = window.bottom + 2 * TILE * place;

        // The sources are shifted in from the top. Registers cannot be indexed by a variable, and
        // unrolling this loop would make the kernel several times larger and slower to compile.
        real nodes[TILE], even_sources[TILE] = {0}, odd_sources[TILE] = {0};
#pragma unroll 1
        for (int level = lowest; level < lowest + 2 * TILE; level += 2) {
#pragma unroll
            for (int i = 1; i < TILE; i++) {
                even_sources[i - 1] = even_sources[i];
                odd_sources[i - 1] = odd_sources[i];
            }
            even_sources[TILE - 1] = source_at(level, lattice, step, window, kink);
            odd_sources[TILE - 1] = source_at(level + 1, lattice, step, window, kink);
        }
#pragma unroll
        for (int i = 0; i < TILE; i++) nodes[i] = before_passes(even_sources[i], steps);

        real down_carried = 0, up_carried = 0;
        for (int pass = 0; pass < steps / 2; pass++) {
            real down = next_weight(step.down, &down_carried);
            real up = next_weight(step.up, &up_carried);
            real beyond = TRADE(0, nodes[0], next);
#pragma unroll
            for (int i = 0; i < TILE; i++) {
                real above = i + 1 < TILE ? nodes[(i + 1) % TILE] : beyond;
                nodes[i] = or_exercise(WAITING(down, nodes[i], up, above, odd_sources[i]));
            }
            beyond = TRADE(1, nodes[TILE - 1], previous);
#pragma unroll
            for (int i = TILE - 1; i >= 0; i--) {
                real below = i > 0 ? nodes[(i + TILE - 1) % TILE] : beyond;
                nodes[i] = or_exercise(WAITING(down, below, up, nodes[i], even_sources[i]));
            }
        }

        real root = 0;
#pragma unroll
        for (int i = 0; i < TILE; i++) root = lowest + 2 * i == 0 ? nodes[i] : root;
        if (row >= 0 && lowest <= 0 && lowest + 2 * TILE > 0)
            values[row] = value_at_root(lattice, root);
    }
}
