// The quick pass on a GPU, for rows of neighbours so short that the cost of a loop would tell. A
// team has a whole row, and each of its threads loads ROW_SHARE values at once; its last may not
// exist.

#define ROW_TEAM (1 << ROW_TEAM_BITS)

KERNEL walk_rows(REDUCING_ARGUMENTS) {
    // As they are already, but now the compiler knows.
    plan.inner = plan.splits = plan.last = 1;
    plan.team_bits = ROW_TEAM_BITS;
    plan.wanted = POSSIBLE;
    FOR_EACH_WALKER {
        Place place = PLACE;
        Running running = start_running();
        double origin = origin_of(plan, values, place.start);
        int lane = item & (ROW_TEAM - 1), last = lane + (ROW_SHARE - 1) * ROW_TEAM;
        GLOBAL const Element *first =
            (GLOBAL const Element *)values + plan.offset + place.start + lane;
        int full = (ROW_TEAM == 1) | (last < plan.length);
        Element elements[ROW_SHARE];
#pragma unroll
        for (int i = 0; i < ROW_SHARE; i++)
            elements[i] = (full | (i + 1 < ROW_SHARE)) ? first[i * ROW_TEAM] : 0;
#pragma unroll
        for (int i = 0; i < ROW_SHARE; i++)
            TAKE(elements[i], full | (i + 1 < ROW_SHARE), lane + i * ROW_TEAM);
        conclude(REDUCING, place, running, item, items);
    }
}
