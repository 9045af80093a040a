// The state of a quick pass over values of one format, and how it takes in one more: in scalars,
// or in vectors of LANES. Sums are kept in float64, with a bound on what rounding has lost.
//
// The host defines KIND and BYTES, the format; which of SUMS, SQUARES and NONZEROS to keep, and how
// many EXTREMES; SKIPS, if values may be left out; and WIDE, if sums need more than one float64.

#define IS_FLOAT (KIND == 3)
#define PASTE(a, b) a##b
#define JOIN(a, b) PASTE(a, b)
#define SIZED(stem) JOIN(stem, BITS)

#if IS_FLOAT && BYTES == 8
typedef double Element;
#elif IS_FLOAT && BYTES == 4
typedef float Element;
#elif KIND >= 2
typedef SIZED(i) Element;
#else
typedef SIZED(u) Element;
#endif

// In a vector all fields must be of one width, and so then in the scalars that its lanes become.
#if SIMD || BYTES == 8
typedef i64 KeyLane;
#define MOST_KEY 0x7fffffffffffffffL
#else
typedef int KeyLane;
#define MOST_KEY 0x7fffffff
#endif
#define LEAST_KEY (-MOST_KEY - 1)
#define MAGNITUDE ((KeyLane)(ALL_BITS >> (65 - BITS)))

#if LANES > 1
typedef JOIN(double, LANES) Wide;
typedef JOIN(long, LANES) Whole;
typedef Whole Key, Count;
#define SIZE_OF(x) JOIN(as_double, LANES)(JOIN(as_long, LANES)(x) & MOST_KEY)
#else
typedef double Wide;
typedef i64 Whole;
typedef KeyLane Key;
#if SIMD
typedef i64 Count;
#else
typedef int Count;
#endif
#define SIZE_OF(x) fabs(x)
#endif

// PoCL's fma() is a call.
#if SIMD && defined(__clang__) && defined(__FMA__)
#define FUSED_LANE __builtin_fma
#else
#define FUSED_LANE fma
#endif
#if LANES > 1
#define FUSED_AT(a, b, c, lane) FUSED_LANE(a.lane, b.lane, c.lane)
FUNCTION Wide fused(Wide a, Wide b, Wide c) {
    return (Wide)(FUSED_AT(a, b, c, s0), FUSED_AT(a, b, c, s1), FUSED_AT(a, b, c, s2),
                  FUSED_AT(a, b, c, s3));
}
#else
#define fused FUSED_LANE
#endif

FUNCTION double wide_of(Element element) {
#if IS_FLOAT && BYTES == 2
    u64 moved = (u64)(element & 0x7fff) << 42, sign = (u64)(element < 0) << 63;
    int finite = (element & 0x7c00) != 0x7c00;
    double scaled = double_from_bits(sign | moved | (finite ? 0 : 0x7ff0000000000000UL));
    return double_product(scaled, 0x1p1008);
#elif KIND == 0
    return element != 0;
#else
    return element;
#endif
}

// An integer's value, or a float's bits with their sign extended.
FUNCTION KeyLane key_of(Element element) {
#if IS_FLOAT && BYTES == 8
    return (i64)double_bits(element);
#elif IS_FLOAT && BYTES == 4
    return (int)float_bits(element);
#elif KIND == 0
    return element != 0;
#else
    return element;
#endif
}

// Unsigned integers that fill a key are moved down, to order as signed ones.
#define KEY_OFFSET (KIND == 1 && BYTES == sizeof(KeyLane) ? LEAST_KEY : 0)

typedef struct {
    Key merit;
    Count index;
} Extreme;

typedef struct {
#if SUMS && IS_FLOAT
    Wide sum, lost;  // the sum is out by no more than about `lost`
#if WIDE
    Wide sum_low;
#endif
#if BYTES == 8
    Wide shrunk;  // the sum of values too small to overflow: not finite only if one of them is not
#endif
#elif SUMS
    Whole low, high;  // of the values' two halves
#endif
#if SQUARES
    Wide squares, squares_lost;  // the second in units of ROUNDOFF
#if WIDE
    Wide squares_low;
#endif
#endif
#if EXTREMES
    Extreme extremes[EXTREMES];
#endif
#if NONZEROS
    Count nonzero;
#endif
#if SKIPS
    Count count;
#endif
} Running;

typedef union {
    Running running;
    Count words[sizeof(Running) / sizeof(Count)];
} RunningWords;
#define WORDS (int)(sizeof(Running) / sizeof(Count))
typedef char running_fits[sizeof(Running) <= RUNNING_BYTES * LANES ? 1 : -1];

FUNCTION Running start_running(void) {
    RunningWords fresh;
#pragma unroll
    for (int w = 0; w < WORDS; w++) fresh.words[w] = 0;
#if EXTREMES
    // With nothing left out, only a row of nothing but the least key has no better: its first wins.
    for (int e = 0; e < EXTREMES; e++) {
        fresh.running.extremes[e].merit = LEAST_KEY;
        fresh.running.extremes[e].index = SKIPS ? NO_INDEX : 0;
    }
#endif
    return fresh.running;
}

// Adds x to the sum, and returns exactly what that rounded off.
FUNCTION Wide two_sum(Wide *sum, Wide x) {
    Wide before = *sum, after = before + x, taken = after - before;
    *sum = after;
    return (before - (after - taken)) + (x - taken);
}

#if SUMS && IS_FLOAT
FUNCTION void add_to_sum(Running *running, Wide x) {
    Wide error = two_sum(&running->sum, x);
#if WIDE
    error = two_sum(&running->sum_low, error);
#endif
    running->lost += SIZE_OF(error);
}
#endif

#define NONE ((Key)(0))
#define INFINITE_KEY (KeyLane)(BYTES == 8 ? 0x7ff0000000000000L : BYTES == 4 ? 0x7f800000 : 0x7c00)
#define IS_NAN(key) (IS_FLOAT ? ((key) & MAGNITUDE) > INFINITE_KEY : NONE)

// Which extreme is which: of two the first is the least, and one alone is what is wanted.
#define IS_LEAST(e) (EXTREMES == 2 ? (e) == 0 : WANTS(MIN) | WANTS(ARGMIN))

// `kept` is as a comparison gives it. Squares that are not WIDE are of the distance from `origin`.
FUNCTION void take(Plan plan, Running *running, Wide x, Key key, Key kept, int index, Wide origin) {
    Wide zero = 0;
#if SKIPS
    if (plan.skipna) kept &= IS_NAN(key) == NONE;
    running->count += kept & 1;
#endif
    x = kept ? x : zero;
#if NONZEROS
    running->nonzero += kept & ((IS_FLOAT ? key & MAGNITUDE : key) != NONE) & 1;
#endif

#if SUMS && IS_FLOAT
    add_to_sum(running, x);
#if BYTES == 8
    running->shrunk = fused(x, zero + 0x1p-64, running->shrunk);
#endif
#elif SUMS
    Whole value = kept ? key : NONE;
    if (BYTES == 8 || (KIND == 1 && BYTES == 4)) running->low += value & (i64)LOW_HALF;
    else running->low += value;
    if (BYTES == 8) running->high += KIND == 1 ? value >> 32 & (i64)LOW_HALF : value >> 32;
#endif

#if SQUARES && WIDE
    Wide square = double_product(x, x);
    running->squares_low += two_sum(&running->squares, square) + fused(x, x, -square);
    running->squares_lost += SIZE_OF(running->squares_low);
#elif SQUARES
    Wide distance = kept ? x - origin : zero;
    running->squares = fused(distance, distance, running->squares);
    running->squares_lost += running->squares;
#endif

#if EXTREMES
#if IS_FLOAT
    Key rank = key < NONE ? key ^ MAGNITUDE : key;
#else
    Key rank = key ^ (KeyLane)KEY_OFFSET;
#endif
#pragma unroll
    for (int e = 0; e < EXTREMES; e++) {
        Extreme *best = running->extremes + e;
        Key merit = IS_NAN(key) ? NONE + MOST_KEY : rank ^ (KeyLane)(-(IS_LEAST(e))),
            better = merit > best->merit;
#if SKIPS
        better |= best->index == NO_INDEX;
#endif
        better &= kept;
        best->merit = better ? merit : best->merit;
        best->index = better ? (Count)(index) : best->index;
    }
#endif
}

// The first value, if it is finite: near enough to the mean that little cancels.
FUNCTION double origin_of(Plan plan, GLOBAL const uchar *values, i64 start) {
#if SQUARES && !WIDE
    double first = wide_of(((GLOBAL const Element *)values)[plan.offset + start]);
    return first - first == 0 ? first : 0;
#else
    return 0;
#endif
}
