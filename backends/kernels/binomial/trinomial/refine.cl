// Refines options' trees until they meet a tolerance. A launch takes each listed option one level
// further, or through its first three, and says whether it needs another. So no launch runs long.
// The host version, refinement.py in workloads/binomial/tolerance/trees/, explains the constants.
// Change the two together.

#define LAST_LEVEL 12
#define MAX_WORK 3e8
#define FASTEST_FALL 8.0
#define BUMP 5e-8
#define MEASURES 6  // the time value, and the five Greeks

enum { NO_BUMP, VOLATILITY_BUMP, RATE_BUMP };

// What an option keeps between launches.
typedef struct {
    double latest[MEASURES], change[MEASURES];
    Caution caution;
    Estimate time_value;
} Progress;
typedef char progress_fits[sizeof(Progress) == 8 * PROGRESS_WORDS ? 1 : -1];

// The host reads two bytes for each option: the level that it needs next, or 0 for none, and the
// base-2 logarithm of about how many steps of a node that will take. `results` has `columns` arrays
// of `count`: the prices, the errors and any Greeks.
#define STATE_ARGUMENTS                                                                     \
    int count, int columns, GLOBAL uchar *levels, GLOBAL uchar *costs, GLOBAL double *results, \
        GLOBAL Progress *progress

FUNCTION uchar cost_of(double work) { return (uchar)(log2(work) + 0.5); }

// Sets the level of each option's third tree, and the results of any that gets no tree.
KERNEL plan_trees(REQUEST_ARGUMENTS, STATE_ARGUMENTS) {
    FOR_EACH_ITEM(row, count) {
        Terms terms = terms_at(REQUEST, row);
        for (int column = 2; column < columns; column++) results[(i64)column * count + row] = 0;
        results[row] = larger(terms.payout, 0);
        results[(i64)count + row] = terms.expiry > 0 ? INFINITY : 0;
        levels[row] = costs[row] = 0;
        if (!fits_a_tree(terms)) continue;

        int steps = 0, dated = 0;
        double work = 1;
        for (Cursor cursor = at_expiry(terms); cursor.time > 0;) {
            Stretch stretch = next_stretch(terms, &cursor);
            double nodes = 8 * sqrt(stretch.end * stretch.steps / (stretch.end - stretch.start));
            steps += stretch.steps;
            dated |= stretch.from_date;
            work += stretch.steps * smaller(nodes, BASE_NODES);
        }
        int level = third_level(terms, steps, terms.has_boundary && dated);
        levels[row] = (uchar)level;
        costs[row] = cost_of(work * exp2(1.5 * level));
        GLOBAL Progress *own = progress + row;
        for (int measure = 0; measure < MEASURES; measure++)
            own->latest[measure] = own->change[measure] = 0;
        own->caution.factor = caution_factor(terms);
        own->caution.returns_to_boundary = terms.has_boundary && dated;
        own->time_value.value = 0, own->time_value.error = INFINITY;
    }
}

// Takes in the measures of one more tree. Once the option is `judged`, from its third tree on, this
// writes its results, `count` apart, and returns whether a finer tree would serve a purpose.
FUNCTION int record(Terms terms, const double *found, int measures, int level, int judged,
                    double tolerance, GLOBAL Progress *own, GLOBAL double *results, i64 count) {
    double greeks_error = 0;
    for (int measure = 0; measure < measures; measure++) {
        double change = found[measure] - own->latest[measure];
        Estimate estimate = extrapolate(terms, own->caution, level, measure, found[measure], change,
                                        own->change[measure]);
        own->latest[measure] = found[measure];
        own->change[measure] = change;
        if (!judged) continue;
        if (measure == 0) {
            own->time_value = estimate = blend(own->time_value, estimate, tolerance);
            double least = terms.american ? larger(terms.payout, 0) : 0;
            results[0] = larger(terms.payout + terms.unit * estimate.value, least);
        } else {
            double scale = measure == 1 ? 1 : measure == 2 ? 1 / terms.unit : terms.unit;
            results[(measure + 1) * count] = estimate.value * scale;
            greeks_error = larger(greeks_error, estimate.error);
        }
    }
    double error = larger(own->time_value.error, greeks_error), excess = greeks_error / tolerance;
    results[count] = terms.unit * (error + (terms.spot < LEAST_SPOT ? LEAST_SPOT : 0));
    int hopeful = excess > 1 && excess < pow(FASTEST_FALL, (double)(LAST_LEVEL - level));
    return own->time_value.error > tolerance || hopeful;
}

FUNCTION Terms without_work(Terms terms) {
    terms.expiry = 1;
    terms.volatility = terms.rate = terms.dividend_yield = 0;
    terms.events = terms.has_boundary = 0;
    return terms;
}

// Each of the first `teams` teams has three rows of `width` in `memory`. An option takes `trees`
// levels, which is 3 in its first launch and then 1. With Greeks, each level has three trees.
KERNEL refine_trees(REQUEST_ARGUMENTS, STATE_ARGUMENTS, double tolerance, GLOBAL const int *rows,
                    int first, int end, int trees, GLOBAL double *memory, int teams, int width) {
    int team = TEAM_IN_GRID, stride = teams < TEAMS_IN_GRID ? teams : TEAMS_IN_GRID;
    int measures = columns - 1, last_bump = measures > 1 ? RATE_BUMP : NO_BUMP;
    for (int slot = team < teams ? first + team : end; slot < end; slot += stride) {
        // Node 1, where steps start, is aligned.
        GLOBAL double *own = memory + (i64)team * 3 * width + NODE_MULTIPLE - 1;
        Scratch scratch = {own, own + width, own + 2 * width};
        int row = rows[slot], last = levels[row], level = last ? last + 1 - trees : 0, bump = 0;
        Terms terms = terms_at(REQUEST, row);
        // A finished option gets a token tree, since PoCL miscompiles a jump over barriers.
        if (!last) terms = without_work(terms);
        double found[MEASURES], work = 0;
        do {
            Terms bumped = terms;
            bumped.volatility += bump == VOLATILITY_BUMP ? BUMP : 0;
            bumped.rate += bump == RATE_BUMP ? BUMP : 0;
            Outcome outcome = roll_back(terms, bumped, level, scratch);
            if (bump == NO_BUMP) {
                found[0] = outcome.time_value, found[1] = outcome.delta;
                found[2] = outcome.gamma, found[3] = outcome.theta;
                work = outcome.work;
            } else {
                found[3 + bump] = (outcome.time_value - found[0]) / BUMP;
            }
            if (MEMBER == 0 && last && bump == last_bump) {
                int more = record(terms, found, measures, level, level == last,
                                  tolerance / terms.unit, progress + row, results + row, count);
                more = more && level < LAST_LEVEL && work < MAX_WORK;
                levels[row] = (uchar)(more ? level + 1 : 0);
                costs[row] = cost_of(3 * work);
            }
            level += bump == last_bump;
            bump = bump == last_bump ? NO_BUMP : bump + 1;
            TEAM_BARRIER();
        } while (level <= last);
    }
}
