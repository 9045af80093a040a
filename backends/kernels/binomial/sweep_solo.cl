// Sweeps rows with one thread an option, in vectors. A pass stores only its second step.

typedef struct {
    vector value, spot;
} Column;

typedef struct {
    vector down, up, stock_gain, fixed_gain, relative;
} Weights;

FUNCTION vector node_from(Weights weights, vector below, vector above, vector spot) {
    vector terms = MULTIPLY_ADD(weights.stock_gain, spot, weights.fixed_gain);
    return NODE(weights.down, below, weights.up, above, terms, weights.relative);
}

// What lies below the first vector.
FUNCTION vector underneath(GLOBAL const Column *columns, int depth, real fall) {
    vector below = FROM_PREVIOUS_LANE(columns[depth - 1].value);
    vector edge = columns[0].value, inner = columns[1].value;
    FIRST_LANE(below) = BEYOND(FIRST_LANE(edge), FIRST_LANE(inner), fall);
    return below;
}

FUNCTION void take_one_step(GLOBAL Column *columns, int depth, Weights weights, real fall) {
    vector below = underneath(columns, depth, fall);
    for (int i = 0; i < depth; i++) {
        vector above = columns[i].value;
        columns[i].value = node_from(weights, below, above, columns[i].spot);
        below = above;
    }
}

FUNCTION void take_a_pass(GLOBAL Column *columns, int depth, Weights first, Weights second,
                          real fall, real rise) {
    GLOBAL Column *last = columns + depth - 1;
    vector here = columns->value;
    vector lowest = node_from(first, underneath(columns, depth, fall), here, columns->spot);
    vector odd = lowest, inner = lowest;
#pragma unroll 2
    for (GLOBAL Column *column = columns; column < last; column++) {
        vector above = column[1].value;
        inner = odd;
        odd = node_from(first, here, above, column[1].spot);
        column->value = node_from(second, inner, odd, column->spot);
        here = above;
    }
    vector beyond = FROM_NEXT_LANE(lowest);
    LAST_LANE(beyond) = BEYOND(LAST_LANE(odd), LAST_LANE(inner), rise);
    last->value = node_from(second, odd, beyond, last->spot);
}

KERNEL sweep_solo(SWEEPING_ARGUMENTS, GLOBAL Column *scratch) {
    FOR_EACH_ITEM(slot, count) {
        Stretch stretch = stretches[slot];
        int steps = (int)stretch.steps, depth = (int)stretch.tiles * TILE / LANES;
        if (steps == 0) continue;
        GLOBAL real *row = row_of(nodes, width, sides, slot, (int)stretch.side);
        GLOBAL Column *columns = scratch + (i64)THREAD_IN_GRID * (width / LANES);
        Sweep sweep = sweep_of(stretch);

        real spot = 0;
        for (int lane = 0, node = 0; lane < LANES; lane++) {
            for (int i = 0; i < depth; i++, node++) {
                spot = node % TILE ? grown(spot, sweep.rise) : first_spot(stretch, node / TILE);
                lanes_of(&columns[i].value)[lane] = row[place_of(node, width)];
                lanes_of(&columns[i].spot)[lane] = spot;
            }
        }

        real down_carried = 0, up_carried = 0;
        for (int done = 0; done < steps; done += 2) {
            Weights first, second;
            first.down = second.down = next_weight(sweep.step.down, &down_carried);
            first.up = second.up = next_weight(sweep.step.up, &up_carried);
            first.relative = second.relative = sweep.relative;
            first.stock_gain = sweep.stock_gain[0];
            second.stock_gain = sweep.stock_gain[1];
            first.fixed_gain = sweep.fixed_gain[0];
            second.fixed_gain = sweep.fixed_gain[1];
            if (done + 1 == steps)
                take_one_step(columns, depth, first, sweep.fall);
            else
                take_a_pass(columns, depth, first, second, sweep.fall, 1 + sweep.rise);
            end_pass(&sweep);
        }

        for (int lane = 0; lane < LANES; lane++)
            for (int i = 0; i < depth; i++)
                row[place_of(lane * depth + i, width)] = lanes_of(&columns[i].value)[lane];
    }
}
