// Sweeps rows with a team of threads an option. Each thread keeps a tile of nodes and their spots
// in registers, and trades one value with a neighbour each step. The teams of a span all run for as
// long as the longest, and each stores its row when its own steps are done.

#define OR_EXERCISE or_exercise

FUNCTION void store_tile(GLOBAL real *tile, int stride, const real *values) {
#pragma unroll
    for (int i = 0; i < TILE; i++) tile[i * stride] = values[i];
}

KERNEL sweep_team(SWEEPING_ARGUMENTS, int team_size) {
    DECLARE_MAILBOXES;
    Seat seat = seat_of(THREAD_IN_GROUP, GROUP_SIZE, SPAN, team_size);

    for (int base = GROUP_IN_GRID * seat.teams_in_group; base < count;
         base += GRID_SIZE * seat.teams_in_group) {
        // At least one pass: PoCL miscompiles a loop of barriers that is sometimes skipped.
        int longest = 1, first = base + seat.first_team;
        for (int slot = first; slot < min(first + seat.teams_in_span, count); slot++)
            longest = max(longest, (int)stretches[slot].steps);
        int slot = min(base + max(seat.team, 0), count - 1);
        Stretch stretch = stretches[slot];
        int busy = seat.team >= 0 && base + seat.team < count && seat.place < stretch.tiles;
        int steps = busy ? (int)stretch.steps : 0;
        int lowest = seat.place == 0, highest = seat.place + 1 == (int)stretch.tiles;
        GLOBAL real *tile = row_of(nodes, width, sides, slot, (int)stretch.side) + seat.place;

        Sweep sweep = sweep_of(stretch);
        real values[TILE], spots[TILE], spot = first_spot(stretch, seat.place);
#pragma unroll
        for (int i = 0; i < TILE; i++) {
            values[i] = steps > 0 ? tile[i * (width / TILE)] : 0;
            spots[i] = spot;
            spot = grown(spot, sweep.rise);
        }

        real down_carried = 0, up_carried = 0, rise = 1 + sweep.rise;
        for (int done = 0; done < longest; done += 2) {
            real down = next_weight(sweep.step.down, &down_carried);
            real up = next_weight(sweep.step.up, &up_carried);
            real beyond = TRADE(0, values[TILE - 1], seat.previous);
            beyond = lowest ? BEYOND(values[0], values[1], sweep.fall) : beyond;
#pragma unroll
            for (int i = TILE - 1; i >= 0; i--) {
                real below = i > 0 ? values[(i + TILE - 1) % TILE] : beyond;
                real terms = MULTIPLY_ADD(sweep.stock_gain[0], spots[i], sweep.fixed_gain[0]);
                values[i] = NODE(down, below, up, values[i], terms, sweep.relative);
            }
            if (done + 1 == steps) store_tile(tile, width / TILE, values);

            beyond = TRADE(1, values[0], seat.next);
            beyond = highest ? BEYOND(values[TILE - 1], values[TILE - 2], rise) : beyond;
#pragma unroll
            for (int i = 0; i < TILE; i++) {
                real above = i + 1 < TILE ? values[(i + 1) % TILE] : beyond;
                real terms = MULTIPLY_ADD(sweep.stock_gain[1], spots[i], sweep.fixed_gain[1]);
                values[i] = NODE(down, values[i], up, above, terms, sweep.relative);
            }
            if (done + 2 == steps) store_tile(tile, width / TILE, values);
            end_pass(&sweep);
        }
    }
}
