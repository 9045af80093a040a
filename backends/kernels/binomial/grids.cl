// Takes options on grids from each event to the one before: one thread an option. This is
// workloads/binomial/grids.py and stretches.py on the device; change them together.

#define MIN_GRID_DEVIATION 1e-13
#define MIN_LOG_SPOT (-1e4)

// Also writes each option's tiles, and how late its events are.
KERNEL build_grids(CONTRACT_ARGUMENTS, int count, GLOBAL const uchar *routes, GLOBAL Grid *grids,
                   GLOBAL unsigned short *tiles, GLOBAL int *latenesses) {
    FOR_EACH_ITEM(row, count) {
        tiles[row] = latenesses[row] = 0;
        if (routes[row] != ROUTE_GRID) continue;
        Option option = option_at(CONTRACTS, row);
        double dt = option.expiry / steps;
        int eventful, lateness = 0;
        Grid grid;
        grid.risky = risky_spot(CONTRACTS, row, option, &eventful);
        grid.unit = fmax(fmax(option.spot, option.strike), 5e-324);
        grid.origin = fmax(log(grid.risky / grid.unit), MIN_LOG_SPOT);
        grid.strike = option.strike / grid.unit;
        grid.sign = option.call ? 1 : -1;
        grid.american = option.american;
        int in_the_money = grid.sign * (option.spot - option.strike) > 0;
        grid.relative = option.american & ((REAL_BYTES == 8) | in_the_money);
        grid.rate = option.rate * dt;
        grid.growth = growth_in(option, dt);
        grid.deviation = fmax(option.volatility * sqrt(dt), MIN_GRID_DEVIATION);
        grid.least_kept = fmin(grid.deviation * sqrt((double)steps), 1.0) / 2;
        grid.paid = grid.held = 0;

        Summary summary = {0, 0, INFINITY, 0, 0, 0, 0, 0, option.american};
        for (int index = 0; index < events; index++) {
            Event event = event_at(CONTRACTS, row, option, index);
            double share = share_of(event, grid.risky, escrowed);
            summary.early |= event.exercisable;
            summary.held += escrowed ? event.present_value / grid.unit : 0;
            lateness += event.live ? event.step : steps;
            if (share == 0) continue;
            grid.paid += fmin(share, 1.0);
            summary.dropped += share;
            summary.smallest = fmin(summary.smallest, share);
            summary.dividends++;
            summary.longest_wait = max(summary.longest_wait, event.step - summary.last_dividend);
            summary.last_share = share;
            summary.previous_dividend = summary.last_dividend;
            summary.last_dividend = event.step;
        }
        double log_moneyness =
            grid.origin + log_kept(grid.paid, grid.least_kept) - log(grid.strike);
        grid.move = move_of(tree, steps, grid.growth, grid.deviation, log_moneyness);
        grid.rise = expm1(2 * grid.move.spread);
        grid.most_slope = 4 * exp(positive_part(steps * (grid.growth - grid.rate)));
        choose_window(CONTRACTS, row, option, summary, &grid);

        grid.step = grid.level = grid.side = 0;
        grid.ruined = option.call ? 0 : grid.strike;
        grids[row] = grid;
        tiles[row] = grid.tiles;
        latenesses[row] = lateness;
    }
}

// Lists the options of each group. Teams that run together all take as long as the longest stretch,
// so those from each run of ORDER_RUN options go in order of their lateness. `layout` has each
// group's most tiles, rising, and then, group by group, where each run starts in the list.
KERNEL order_rows(int count, GLOBAL const unsigned short *tiles, GLOBAL const int *latenesses,
                  int groups, GLOBAL const int *layout, GLOBAL int *rows) {
    FOR_EACH_ITEM(row, count) {
        if (tiles[row] == 0) continue;
        int group = 0, narrower = 0;
        while (layout[group] < tiles[row]) narrower = layout[group++];
        int runs = (count + ORDER_RUN - 1) / ORDER_RUN, run = row / ORDER_RUN;
        int place = layout[groups + group * runs + run], widest = layout[group];
        int own = latenesses[row];
        for (int other = run * ORDER_RUN; other < min((run + 1) * ORDER_RUN, count); other++) {
            int alike = (tiles[other] > narrower) & (tiles[other] <= widest);
            place += alike & (latenesses[other] < own + (other < row));
        }
        rows[place] = row;
    }
}

// A stretch may lower a row by one level, so it starts above the bottom.
FUNCTION int starting_level(Grid grid) { return grid.bottom + 2 - (grid.step & 1); }

FUNCTION double height_of(Grid grid) {
    return grid.step * grid.move.drift + grid.level * grid.move.spread +
           log_kept(grid.paid, grid.least_kept);
}

FUNCTION double cash_of(Grid grid) {
    return grid.held > 0 ? grid.held * exp(grid.step * grid.growth) : 0;
}

FUNCTION double ruined_after(Grid grid, int steps) {
    double waiting = steps > 0 ? grid.ruined * exp(-steps * grid.rate) : grid.ruined;
    return grid.american ? fmax(waiting, -grid.sign * grid.strike) : waiting;
}

FUNCTION void save_progress(GLOBAL Grid *saved, Grid grid) {
    saved->paid = grid.paid;
    saved->held = grid.held;
    saved->ruined = grid.ruined;
    saved->step = grid.step;
    saved->level = grid.level;
    saved->side = grid.side;
}

// Plans the crossing of event `index`, or the start if that is `events`, and the stretch from
// there to the event before it, or to the root.
KERNEL plan_stretches(CONTRACT_ARGUMENTS, LISTING_ARGUMENTS, int index, GLOBAL Grid *grids,
                      GLOBAL Crossing *crossings, GLOBAL Stretch *stretches) {
    FOR_EACH_ITEM(slot, count) {
        int row = ROW_IN_SLOT(slot);
        Crossing crossing = {0, 0, 0, 0, 0, 0, 0, LEAVE, 0, 0, 0};
        Stretch stretch = {0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0};
        if (row >= 0) {
            Option option = option_at(CONTRACTS, row);
            Grid grid = grids[row];
            Event event = {0, 0, 0, 0}, before = {0, 1, 0, 0};
            if (index < events) event = event_at(CONTRACTS, row, option, index);
            if (index > 0) before = event_at(CONTRACTS, row, option, index - 1);

            if (index == events) {
                crossing.action = smooth ? START_SMOOTHLY : START;
                grid.step = steps - smooth;
                grid.level = starting_level(grid);
                grid.ruined = ruined_after(grid, smooth);
            } else if (event.live) {
                double share = share_of(event, grid.risky, escrowed);
                crossing.action = CROSS;
                crossing.later_height = height_of(grid);
                crossing.later_cash = cash_of(grid);
                if (share > 0) {
                    crossing.dividend =
                        share * exp(grid.step * grid.growth - crossing.later_height);
                    crossing.later_spot = exp(grid.origin + crossing.later_height);
                }
                crossing.ruined = grid.ruined;
                crossing.smoothly = event.exercisable && smooth && grid.step > 0;
                crossing.exercisable = event.exercisable && !crossing.smoothly;
                crossing.lift = starting_level(grid) > grid.level;
                grid.level = starting_level(grid);
                grid.paid -= fmin(share, 1.0);
                grid.held += escrowed ? event.present_value / grid.unit : 0;
                grid.side ^= !crossing.smoothly;  // each pass over a row writes to the other side
                if (event.exercisable) grid.ruined = fmax(grid.ruined, -grid.sign * grid.strike);
            }
            crossing.height = height_of(grid);
            crossing.cash = cash_of(grid);

            int length = before.live ? grid.step - before.step : 0;
            stretch.log_spot = grid.origin + crossing.height;
            stretch.drift = grid.move.drift;
            stretch.spread = grid.move.spread;
            stretch.tilt = grid.move.up_probability - 0.5;
            stretch.rate = grid.rate;
            stretch.sign = grid.sign * grid.american;
            stretch.strike = grid.strike;
            stretch.cash = crossing.cash;
            stretch.growth = grid.growth;
            stretch.relative = grid.relative;
            stretch.steps = length;
            stretch.tiles = grid.tiles;
            stretch.side = grid.side;
            grid.step -= length;
            grid.level -= length & 1;
            grid.ruined = ruined_after(grid, length);
            save_progress(grids + row, grid);
        }
        crossings[slot] = crossing;
        stretches[slot] = stretch;
    }
}

KERNEL read_roots(CONTRACT_ARGUMENTS, LISTING_ARGUMENTS, GLOBAL const Grid *grids,
                  GLOBAL real *nodes, int width, int sides, GLOBAL real *prices) {
    FOR_EACH_ITEM(slot, count) {
        int row = ROW_IN_SLOT(slot);
        if (row < 0) continue;
        Option option = option_at(CONTRACTS, row);
        Grid grid = grids[row];
        double root =
            row_of(nodes, width, sides, slot, grid.side)[place_of(-grid.level / 2, width)];
        double paid = grid.sign * (option.spot - option.strike);
        double price = grid.relative ? paid : 0;
        if (root > (grid.relative ? GRID_ROUNDING : LEAST_TIME_VALUE)) price += grid.unit * root;
        prices[row] = positive_part(option.expiry == 0 ? paid : price);
    }
}
