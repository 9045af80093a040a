// Cuts an option's life into stretches, one at a time from expiry back to the root. Its host
// version, stretches.py in workloads/binomial/tolerance/trees/, explains it and its constants.
// Change the two together.

#define SAME_TIME 1e-12
#define BASE_STEPS 32
#define FEWEST_ROOT_STEPS 8
#define NEAR_DATE 0.17
#define ROOT_SHARE 0.02
#define EARLIEST 1e-9
#define STEP_PER_AGE 4.0
#define LEAST_AGE 0x1p-17
#define BIRTH_STEP 0.25
#define MAX_DIVIDEND 1e100
#define NEVER 1e300

// All the events at one time.
typedef struct {
    double dividend;
    int exercisable;
} Date;

typedef struct {
    double start, end;
    int steps;  // at level 0
    int from_date;  // whether it starts on a date after today
    Date date;      // at the end
} Stretch;

// How far the cutting has gone. The first `left` events have not been passed.
typedef struct {
    double time, last_date, kink, longest_root_stretch;
    int left;
} Cursor;

FUNCTION double time_of(Terms terms, int event) { return terms.table[2 * event]; }

FUNCTION Date date_of(Terms terms, int event) {
    Date date = {smaller(terms.table[2 * event + 1] / terms.unit, MAX_DIVIDEND),
                 terms.bermudan && terms.exercise_dates[event]};
    return date;
}

// Returns the time of the last event left that counts, or 0 if it is today or there is none.
FUNCTION double latest_date(Terms terms, int *left) {
    double slack = SAME_TIME * terms.expiry;
    for (; *left > 0; --*left) {
        double time = time_of(terms, *left - 1);
        Date date = date_of(terms, *left - 1);
        if (time <= terms.expiry + slack && (date.exercisable || date.dividend > 0))
            return time > slack ? time : 0;
    }
    return 0;
}

FUNCTION Date pass_events(Terms terms, int *left, double time) {
    Date all = {0, 0};
    double slack = SAME_TIME * terms.expiry;
    for (; *left > 0 && time_of(terms, *left - 1) >= time - slack; --*left) {
        if (time_of(terms, *left - 1) > terms.expiry + slack) continue;
        Date date = date_of(terms, *left - 1);
        all.dividend += date.dividend;
        all.exercisable |= date.exercisable;
    }
    return all;
}

FUNCTION Cursor at_expiry(Terms terms) {
    Cursor cursor = {terms.expiry, NEVER, NEVER, NEVER, terms.events};
    if (terms.has_boundary) {
        double variance = squared(terms.volatility);
        double escape = variance / larger(squared(carry_of(terms) - variance / 2), 1e-300);
        cursor.longest_root_stretch =
            larger(smaller(escape, ROOT_SHARE * terms.expiry), EARLIEST * terms.expiry);
    }
    return cursor;
}

// Returns the stretch that ends at the cursor's time, and moves the cursor to its start.
FUNCTION Stretch next_stretch(Terms terms, Cursor *cursor) {
    Stretch stretch;
    double end = stretch.end = cursor->time;
    stretch.date = pass_events(terms, &cursor->left, end);
    stretch.date.exercisable |= end == terms.expiry;
    double step = end * smaller(sqrt(terms.expiry / end) / BASE_STEPS, 1.0 / FEWEST_ROOT_STEPS);
    if (stretch.date.exercisable || stretch.date.dividend > 0) {
        cursor->kink = cursor->last_date;
        cursor->last_date = end;
        if (terms.has_boundary && (stretch.date.exercisable || terms.sign > 0))
            cursor->kink = smaller(cursor->kink, end + BIRTH_STEP / STEP_PER_AGE * step);
    }

    double date = latest_date(terms, &cursor->left);
    int reaches = date > NEAR_DATE * end || (date == 0 && end <= cursor->longest_root_stretch);
    double start = reaches ? date : end / 4;
    double brief = STEP_PER_AGE * larger(cursor->kink - end, LEAST_AGE * end);
    if (brief < 0.6 * step && end - start > 2.1 * brief) start = end - brief;
    stretch.steps = (int)larger(ceil((end - start) / smaller(step, brief) - 1e-3), 1);
    stretch.from_date = start == date && date > 0;
    stretch.start = cursor->time = start;
    return stretch;
}
