// Goes through the half boards of a list with one thread: the shape for a CPU. Eight first strips
// meet each second strip at once. Few of those pairs fit, and a branch on that would mostly be
// guessed wrong, so the ones that do are queued, and taken off in rounds.

#define CURSORS GLOBAL int
typedef u64 Eight __attribute__((ext_vector_type(8), aligned(8)));

// Every second strip gets this mark, and so does what fills up the last eight first strips.
#define FILLER ((u64)1 << 63)

typedef struct {
    u64 way;
    u64 fitting;  // bit i is set if it fits with the i-th second strip back from `last`
    GLOBAL const u64 *last;
} Fits;

// A thread's own. PoCL would put the private arrays of a whole work group on one stack.
typedef struct {
    u64 firsts[MOST_WAYS + 8], seconds[QUEUE + MOST_WAYS];
    Fits queue[QUEUE + 8];
    int numbers[1 << 2 * MOST_ROWS];
} Lister;
typedef char lister_fits[sizeof(Lister) <= SCRATCH_BYTES ? 1 : -1];

// Numbers each small subset of `columns`, by the bits of its places among them. Returns all those.
FUNCTION u32 number_subsets(u32 columns, GLOBAL const int *binomials, GLOBAL int *numbers) {
    int known = 1;
    for (numbers[0] = 0; columns; columns &= columns - 1, known *= 2) {
        GLOBAL const int *terms = &CHOOSE(__builtin_ctz(columns), 1);
        for (int lower = 0; lower < known; lower++) {
            int count = __builtin_popcount(lower);
            numbers[known + lower] = numbers[lower] + terms[count < MOST_ROWS ? count : 0];
        }
    }
    return known - 1;
}

// Copies the ways that the middle queen spares, and says how many.
FUNCTION int spared(GLOBAL const u64 *ways, int first, int end, u64 middle, u64 more,
                    GLOBAL u64 *kept) {
    int count = 0;
    for (int i = first; i < end; i++) {
        u64 way = ways[i];
        kept[count] = way | more;
        count += !(way & middle);
    }
    return count;
}

FUNCTION void empty_queue(GLOBAL Fits *queue, i64 queued, Strips strips, List list,
                          CURSORS *cursors, int filling, GLOBAL u32 *halves) {
    int lone = cursors[0];  // with no key, a cursor in memory would make each wait for the last
    for (i64 left; queued; queued = left) {
        left = 0;
        for (i64 i = 0; i < queued; i++) {
            Fits fits = queue[i];
            if (!strips.key_bits && !filling) {
                lone += __builtin_popcountl(fits.fitting);
                continue;
            }
            u64 marks = fits.way | *(fits.last - __builtin_ctzl(fits.fitting));
            int place = strips.key_bits ? cursors[key_of(marks, list, strips)]++ : lone++;
            if (filling) halves[place] = rest_of(marks, list, strips);
            fits.fitting &= fits.fitting - 1;
            queue[left] = fits;
            left += fits.fitting != 0;
        }
    }
    if (!strips.key_bits) cursors[0] = lone;
}

// Advances a bucket's cursor for each half board, which it writes there if it is `filling`.
FUNCTION void go_through(Strips strips, List list, int side, CURSORS *cursors, int filling,
                         GLOBAL u32 *halves, GLOBAL u8 *scratch) {
    GLOBAL Lister *own = (GLOBAL Lister *)scratch;
    u32 all = number_subsets(list.columns, strips.binomials, own->numbers);
    i64 queued = 0, held = 0;  // second strips, to which the queue points
    for (int index = 0; index < strips.split_count; index++) {
        u32 places = strips.splits[index];
        Split split = split_of(strips, side, own->numbers[places], own->numbers[all ^ places]);
        GLOBAL u64 *seconds = own->seconds + held;
        int firsts = spared(strips.ways, split.first, split.first_end, list.middle, 0, own->firsts);
        int count =
            spared(strips.ways, split.second, split.second_end, list.middle, FILLER, seconds);
        *(GLOBAL Eight *)(own->firsts + firsts) = FILLER;
        held += count;
        for (int from = 0; from < count; from += 64) {
            int end = from + 64 < count ? from + 64 : count;
            for (int i = 0; i < firsts; i += 8) {
                Eight ways = *(GLOBAL const Eight *)(own->firsts + i), fitting = 0;
                for (int j = from; j < end; j++)
                    fitting += fitting + __builtin_astype((ways & seconds[j]) == 0, Eight);
                fitting = -fitting;  // a vector's truth is -1
#pragma unroll
                for (int lane = 0; lane < 8; lane++) {
                    Fits fits = {own->firsts[i + lane], fitting[lane], seconds + end - 1};
                    own->queue[queued] = fits;
                    queued += fits.fitting != 0;
                }
                if (queued < QUEUE) continue;
                empty_queue(own->queue, queued, strips, list, cursors, filling, halves);
                queued = 0;
            }
        }
        if (held < QUEUE && index + 1 < strips.split_count) continue;
        empty_queue(own->queue, queued, strips, list, cursors, filling, halves);
        queued = held = 0;
    }
}
