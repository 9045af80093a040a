// NumPy's elementwise operations on doubles and bools, under its names, and the kernel that applies
// a formula of them. The host defines the formula's ARGUMENTS and STATEMENTS.

#define np_add(a, b) ((a) + (b))
#define np_subtract(a, b) ((a) - (b))
#define np_multiply(a, b) ((a) * (b))
#define np_divide(a, b) ((double)(a) / (b))
#define np_negative(a) (-(a))
#define np_absolute(a) fabs(a)
#define np_floor(a) floor(a)
#define np_sqrt(a) sqrt(a)
#define np_exp(a) exp(a)
#define np_log(a) log(a)
#define np_log1p(a) log1p(a)
#define np_minimum(a, b) ((a) < (b) || (a) != (a) ? (a) : (b))
#define np_maximum(a, b) ((a) > (b) || (a) != (a) ? (a) : (b))
#define np_less(a, b) ((a) < (b))
#define np_less_equal(a, b) ((a) <= (b))
#define np_greater(a, b) ((a) > (b))
#define np_greater_equal(a, b) ((a) >= (b))
#define np_equal(a, b) ((a) == (b))
#define np_not_equal(a, b) ((a) != (b))
#define np_bitwise_and(a, b) ((a) & (b))
#define np_bitwise_or(a, b) ((a) | (b))
#define np_invert(a) (!(a))
#define np_where(condition, a, b) ((condition) ? (a) : (b))

#define NOT_A_NUMBER (INFINITY - INFINITY)

// Bit i of `varying` is set if argument i has an entry for each item, not one for all.
#define ENTRY(array, place) array[(int)(varying >> (place) & 1) * item]

KERNEL apply_formula(ARGUMENTS, u64 varying, int count) {
    FOR_EACH_ITEM(item, count) { STATEMENTS }
}
