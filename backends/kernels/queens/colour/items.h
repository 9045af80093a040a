// What both kernels of the colour method share. A task is a colouring with one of its sets of odd
// columns. Each colour's queens are placed a row to a level: first those in the odd columns, which
// the task fixes, and then those in the even columns, which may be any. The colour with fewer
// queens goes first, and counts its placements in a table by the even columns that are white. Each
// placement of the other colour then adds its cell of that table to the total.
//
// An item is up to `batch` tasks of one colouring, whose tables lie end to end.
//
// A mask has the columns of one parity, with column c at bit c / 2 + 1. Bit 0 is the one square of
// a filler level, which attacks nothing. The sets in a table all have the same number of columns,
// so bit 1 follows from the others, and a set shifted right by 2 is the index of its cell.

// The layout of COLOURING in launches.py.
typedef struct {
    u32 rows, weight;
    int odd_start, odd_stop, even_start, even_stop;
    int first_item;
    int has_every_even_set;
} Colouring;

// A 128-bit sum, which no board overflows.
typedef struct {
    u64 low, high;
} Total;

// The items from `first` up to `end` are counted. `free` has the even and then the odd columns of
// each row. There are `workers` totals, and as many parts of `scratch`, each of `scratch_words`.
#define COLOUR_ARGUMENTS                                                                       \
    GLOBAL const Colouring *RESTRICT colourings, int count, GLOBAL const u16 *RESTRICT sets,   \
        GLOBAL const u16 *RESTRICT free, int size, int batch, int first, int end, int workers, \
        GLOBAL int *taken, GLOBAL Total *totals, GLOBAL u32 *scratch, int scratch_words

// One colour of an item.
typedef struct {
    int black;
    u32 odd_rows, even_rows;  // the rows whose queens are in odd columns, and in even ones
    int odd_levels;           // a filler stands in if there are none
    u32 all_even;
    u32 flip;  // turns the even columns that this colour leaves into those that are white
} Colour;

// A queen takes her own bit shifted left by `rising`, and by `falling`, in the masks of diagonals.
typedef struct __attribute__((aligned(16))) {
    u32 free, rising, falling;
    u32 opened;  // the columns that are available from the next level on
} Level;

// The most levels of a colour: a queen for each row, and fillers.
#define MOST_LEVELS 32

FUNCTION void add_to(Total *total, u64 amount) {
    total->low += amount;
    total->high += total->low < amount;
}

FUNCTION Colouring colouring_of(int item, GLOBAL const Colouring *colourings, int count) {
    int low = 0;
    while (count > 1) {
        int step = count / 2;
        if (colourings[low + step].first_item <= item) low += step;
        count -= step;
    }
    return colourings[low];
}

FUNCTION int even_columns(int size) { return (size + 1) / 2; }

// Returns the colour that fills the table in pass 0, or the one that reads it in pass 1.
FUNCTION Colour colour_of(u32 white_rows, int size, int pass) {
    Colour colour;
    colour.black = (2 * count_bits(white_rows) > size) != pass;
    u32 rows = colour.black ? ~white_rows & ((1u << size) - 1) : white_rows;
    colour.odd_rows = rows & (colour.black ? 0x55555555u : 0xaaaaaaaau);
    colour.even_rows = rows ^ colour.odd_rows;
    colour.odd_levels = max(count_bits(colour.odd_rows), 1);
    colour.all_even = (2u << even_columns(size)) - 1;
    colour.flip = colour.black ? 0 : colour.all_even;
    return colour;
}

// The rows of each parity come from the middle outward, since a queen there rules out the most.
FUNCTION Level level_of(Colour colour, int depth, GLOBAL const u16 *free, int size) {
    int odd = depth < colour.odd_levels;
    u32 rows = odd ? colour.odd_rows : colour.even_rows;
    int before = odd ? depth : depth - colour.odd_levels;
    Level level;
    level.free = 1;
    level.rising = level.falling = odd ? 0 : 31;
    level.opened = depth + 1 == colour.odd_levels ? colour.all_even : 0;
    for (int i = 0; i < size; i++) {
        int row = (size - 1) / 2 + (i % 2 ? (i + 1) / 2 : -i / 2);
        if (rows >> row & 1 && !before--) {
            level.free = free[2 * row + odd];
            level.rising = (row + odd) / 2;
            level.falling = (30 + odd - row) / 2;
        }
    }
    return level;
}

// Returns the columns that are available at the first level of an item's task, below its number.
FUNCTION u32 first_columns(Colour colour, u32 white_odd_columns, int task, int size) {
    u32 odd = colour.black ? white_odd_columns ^ ((2u << size / 2) - 2) : white_odd_columns;
    return task << (even_columns(size) + 1) | odd | 1;
}

// The squares of a level on which a queen may stand. The masks may be vectors.
#define CHOICES(level, columns, rising_taken, falling_taken) \
    ((columns) & (level).free & ~((rising_taken) >> (level).rising | (falling_taken) >> (level).falling))

// A cell that starts at this stays negative, as a table has at most 7! * 7! placements in a cell.
#define UNWANTED (-(1 << 30))
