// A put with strike 1 on a lattice, as `Lattices` in core/binomial.py describes it.

typedef struct {
    real log_moneyness;
    real drift;
    real spread;
    real tilt;  // the up probability less 1/2, which keeps float32's digits for what matters
    real rate;
    real american;
} Lattice;

// The arguments that every valuing kernel starts with. It values the options whose indices are
// in slots `first` to `first + count - 1` of `rows`, skipping negative ones; or, where `listed`
// is 0, the options with those indices themselves.
#define VALUING_ARGUMENTS                                                                  \
    GLOBAL const Lattice *lattices, GLOBAL const int *rows, int listed, int first, int count, \
        int steps, GLOBAL real *values

#define ROW_IN_SLOT(slot) ((slot) >= count ? -1 : listed ? rows[first + (slot)] : first + (slot))

// Much faster than fmax, which must look out for NaN.
#define LARGER(a, b) ((a) > (b) ? (a) : (b))

FUNCTION real payoff(real log_spot) { return log_spot < 0 ? -expm1(log_spot) : 0; }

// A negative rate magnifies, by the exp of this, whatever a kernel leaves out.
FUNCTION real log_growth(Lattice lattice, int steps) { return LARGER(-lattice.rate * steps, 0); }
