// Solves for the puts' exercise boundaries, by Newton's method on the smooth pasting condition. Its
// array version is workloads/binomial/tolerance/integral/boundary.py. Change the two together.

// The linear system has a row for each node: the Jacobian, and then SIDES right-hand sides.
#define SIDES (GREEKS ? 3 : 1)
#if PRIVATE_SYSTEM
typedef vector *System;
#define ENTRY(i, k) system[(i) * (WIDTH + SIDES) + (k)]
#define FOR_EACH_COLUMN(k, i) _Pragma("unroll") for (int k = 0; k < WIDTH + SIDES; k++)
#else
typedef GLOBAL vector *System;
// A GPU's threads interleave their systems, and a CPU's keep them apart.
#define SYSTEM_STRIDE (LANES == 1 ? GRID_SIZE * GROUP_SIZE : 1)
#define ENTRY(i, k) system[((i) * (WIDTH + SIDES) + (k)) * SYSTEM_STRIDE]
#define FOR_EACH_COLUMN(k, i) for (int k = (i) + 1; k < WIDTH + SIDES; k++)
#endif

typedef struct {
    vector depths[MAX_NODES];
    vector shifts[GREEKS ? 2 * MAX_NODES : 1];  // by the volatility, and from MAX_NODES on, the rate
} Boundary;

FUNCTION void first_guess(Puts puts, Scheme scheme, vector *depths) {
    vector rate = puts.rate, per_volatility = 1.0 / puts.volatility, drift = drift_of(puts);
    vector speed = vector_sqrt(drift * drift + 2.0 * rate), limit = puts.log_limit * per_volatility;
    vector exponent = vector_select(drift > 0.0, speed + drift, 2.0 * rate / (speed - drift));
    exponent = vector_max(exponent * per_volatility, (vector)1e-30);
    vector per_perpetual = 1.0 / (limit + vector_log_in_range(1.0 + 1.0 / exponent) * per_volatility);
    vector income = 2.4 * vector_max(rate - puts.dividend_yield, (vector)0.0) * per_volatility;
    for (int i = 0; i < scheme.nodes; i++) {
        double time = scheme.times[i], root = scheme.root_times[i];
        vector odds = 1.0 / (income * root + 3.2 * time * rate + 1e-300);
        vector tail = vector_sqrt(1.8 * vector_log_in_range(1.0 + odds));
        vector early = tail + 0.3 * root * puts.volatility + limit * (1.0 / root);
        early = vector_max(early, (vector)0.0), early *= early;
        vector square = vector_sqrt(early * early + 0.2);
        depths[i] = vector_sqrt(square / (1.0 + time * square * per_perpetual * per_perpetual));
    }
}

// Fills row i of the system: the Jacobian, minus the residual, and minus its derivatives.
FUNCTION void linearise(Puts puts, Scheme scheme, const vector *depths, int i, System system) {
    vector rate = puts.rate, paid = puts.dividend_yield, volatility = puts.volatility;
    vector per_volatility = 1.0 / volatility, drift = (rate - paid) * per_volatility - 0.5 * volatility;
    double time = scheme.times[i], root_time = scheme.root_times[i];
    vector own = root_time * depths[i], log_spot = puts.log_limit - volatility * own;
    vector row[MAX_NODES], stocks = 0.0, bonds = 0.0, by_points = 0.0;
#if GREEKS
    vector by_volatility = 0.0, by_carry = 0.0, late_bonds = 0.0, late_stocks = 0.0;
#endif
    FOR_EACH_WEIGHT(k) row[k] = 0.0;

    GLOBAL const double *entry = scheme.equation + i * scheme.equation_points * POINT_SIZE;
    for (int j = 0; j < scheme.equation_points; j++, entry += POINT_SIZE) {
        Point point = point_at(entry);
        vector below = weighted_sum(scheme, entry + 4, depths) - own;
        vector d2 = below * point.per_root_wait + drift * point.root_wait;
        vector d1 = d2 + volatility * point.root_wait, kept = -point.wait * paid;
        vector per_deviation = point.weight * point.per_root_wait * per_volatility;
        vector stock_density = density(d1, kept);
        vector stock = point.weight * probability(d1, kept, stock_density);
        stock += per_deviation * stock_density;
        vector bond = per_deviation * density(d2, -point.wait * rate - log_spot);
        vector by_d1 = paid * stock_density * (point.weight - per_deviation * d1);
        vector by_d2 = rate * bond * d2, by_point = (by_d1 + by_d2) * point.per_root_wait;
        stocks += stock, bonds += bond, by_points += by_point;
        FOR_EACH_WEIGHT(k) row[k] += entry[4 + k] * by_point;
#if GREEKS
        vector flux = rate * bond - paid * per_deviation * stock_density;
        by_volatility += flux - by_d1 * d2 - by_d2 * d1;
        by_carry += by_point * point.wait;
        late_bonds += bond * point.wait, late_stocks += stock * point.wait;
#endif
    }

    vector per_deviation = per_volatility * (1.0 / root_time);
    vector d1 = log_spot * per_deviation + (drift + volatility) * root_time;
    vector european_density = density(d1, -time * paid);
    vector european = probability(d1, -time * paid, european_density);
    vector by_level = rate * bonds + european_density * per_deviation;
    FOR_EACH_WEIGHT(k) ENTRY(i, k) = row[k];
    ENTRY(i, i) -= (by_points + volatility * by_level) * root_time;
    ENTRY(i, WIDTH) = rate * bonds - european - paid * stocks;
#if GREEKS
    by_volatility -= european_density * (d1 - volatility * root_time);
    by_carry = (by_carry + european_density * root_time) * per_volatility;
    vector by_rate = by_carry - bonds + rate * late_bonds;
    vector by_yield = stocks - by_carry - paid * late_stocks - european * time;
    ENTRY(i, WIDTH + 1) = -by_volatility * per_volatility;
    ENTRY(i, WIDTH + 2) = -vector_select(puts.call, by_yield, by_rate) - by_level * limit_shift(puts);
#endif
}

// Solves in place, with no pivots. The solutions replace the right-hand sides.
FUNCTION void eliminate(Scheme scheme, System system) {
    for (int i = 0; i < scheme.nodes; i++) {
        vector pivot[MAX_NODES + SIDES], inverse = 1.0 / ENTRY(i, i);
        FOR_EACH_COLUMN(k, i) pivot[k] = ENTRY(i, k) * inverse;
        for (int other = 0; other < scheme.nodes; other++) {
            vector factor = ENTRY(other, i);
            if (other == i) FOR_EACH_COLUMN(k, i) ENTRY(i, k) = pivot[k];
            else FOR_EACH_COLUMN(k, i) ENTRY(other, k) -= factor * pivot[k];
        }
    }
}

// Solves the `going` lanes on `scheme`, from the depths of the scheme before it, which has
// `previous_nodes`. Returns the estimate of their prices' errors.
FUNCTION vector solve_boundary(Puts puts, Scheme scheme, int previous_nodes, mask going,
                               Boundary *boundary, System system) {
    vector *depths = boundary->depths, start[MAX_NODES], changes[MAX_NODES], left = 0.0;
    vector least = vector_min(depths[0], (vector)DEPTH_AT_EXPIRY), most = MAX_EARLY_RISE * depths[0];
    FOR_EACH_WEIGHT(k) if (k >= previous_nodes) depths[k] = 0.0;
    FOR_EACH_WEIGHT(k) start[k] = weighted_sum(scheme, scheme.from_previous + k * WIDTH, depths);
    FOR_EACH_WEIGHT(k) {
        vector early = vector_min(vector_max(start[k], least), most);
        depths[k] = k < scheme.earlier ? early : clamped(start[k], MIN_DEPTH, MAX_DEPTH);
        changes[k] = 0.0;
    }
    for (int steps = 0; steps < MAX_NEWTON_STEPS && any_lane(going); steps++) {
        for (int i = 0; i < scheme.nodes; i++) linearise(puts, scheme, depths, i, system);
        eliminate(scheme, system);
        vector squares = 0.0, worth = 0.0;
        for (int i = 0; i < scheme.nodes; i++) {
            vector step = ENTRY(i, WIDTH), limit = MAX_CHANGE * depths[i];
            vector depth = depths[i] + vector_min(vector_max(step, -limit), limit);
            depth = depths[i] = vector_select(going, depth, depths[i]);
            vector level = puts.log_limit - scheme.root_times[i] * puts.volatility * depth;
            vector income = vector_abs(puts.rate - puts.dividend_yield * bounded_exp(level));
            vector square = scheme.shares[i] * step * step;
            squares += square, worth += income * square * vector_max(depth, (vector)1.0);
            changes[i] = income * (depth - start[i]);
#if GREEKS
            for (int side = 0; side < 2; side++) {
                vector *shift = boundary->shifts + side * MAX_NODES + i;
                *shift = vector_select(going, ENTRY(i, WIDTH + 1 + side), *shift);
            }
#endif
        }
        left = vector_select(going, worth, left);
        mask unsettled = left > puts.tolerance * NEWTON_SHARE;
        going &= GREEKS ? unsettled | (squares > GREEKS_SQUARED_STEP) : unsettled;
    }
    vector moved = 0.0;
    double uncancelled = UNCANCELLED / scheme.nodes;
    for (int probe = 0; probe < PROBES; probe++) {
        vector change = weighted_sum(scheme, scheme.probes + probe * WIDTH, changes);
        moved = vector_max(moved, vector_abs(change));
    }
    FOR_EACH_WEIGHT(k) moved += uncancelled * scheme.shares[k] * vector_abs(changes[k]);
    vector quadrature = scheme.premium_error * (puts.rate + vector_abs(puts.dividend_yield));
    return moved + left + quadrature + puts.fixed_error;
}
