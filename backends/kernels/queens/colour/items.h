// What both kernels of the colour method share. A task is a colouring with one of its sets of odd
// columns. Each colour's queens are placed a row to a level: first those in the odd columns, which
// the task fixes, and then those in the even columns, which may be any. The colour with fewer
// queens goes first, and counts its placements in a table by the even columns that they leave.
// Each placement of the other colour then adds the cell of the columns that it takes to the total.
//
// An item is up to `most_tasks` tasks of one colouring, whose tables lie end to end.
//
// A mask has the columns of one parity, with column c at bit c / 2 + 1. Bit 0 is the one square of
// a filler level, which attacks nothing. The sets in a table all have the same number of columns,
// so bit 1 follows from the others, and a set shifted right by 2 is the index of its cell.

#define FILLER 1u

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
#define COLOUR_ARGUMENTS                                                                     \
    GLOBAL const Colouring *RESTRICT colourings, int count, GLOBAL const u16 *RESTRICT sets, \
        GLOBAL const u16 *RESTRICT free, int size, int most_tasks, int first, int end,       \
        int workers, GLOBAL int *taken, GLOBAL Total *totals, GLOBAL u32 *scratch,           \
        int scratch_words

typedef struct {
    u32 white_rows, weight;
    int odd_start, tasks, cells;
    int even_start;
    int selects;  // the number of its sets of even columns, or 0 if it has every one
} Item;

// One colour of an item.
typedef struct {
    int black;
    u32 odd_rows, even_rows;  // the rows whose queens are in odd columns, and in even ones
    int odd_levels;           // a filler stands in if there are none
    u32 all_even;
    u32 flip;  // turns the even columns that this colour leaves into the set of its cell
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

FUNCTION u32 every_column(int columns) { return (2u << columns) - 2; }

// A task's number lies above its masks of columns, from this bit up.
FUNCTION int task_shift(int size) { return (size + 1) / 2 + 1; }

FUNCTION Item item_at(int index, GLOBAL const Colouring *colourings, int count, int most_tasks,
                      int size) {
    for (int step; count > 1; count -= step) {
        step = count / 2;
        if (colourings[step].first_item <= index) colourings += step;
    }
    Colouring own = *colourings;
    Item item;
    item.white_rows = own.rows;
    item.weight = own.weight;
    item.odd_start = own.odd_start + (index - own.first_item) * most_tasks;
    item.tasks = min(most_tasks, own.odd_stop - item.odd_start);
    item.cells = item.tasks << (task_shift(size) - 2);
    item.even_start = own.even_start;
    item.selects = own.has_every_even_set ? 0 : own.even_stop - own.even_start;
    return item;
}

// Returns the colour that fills the table in pass 0, or the one that reads it in pass 1.
FUNCTION Colour colour_of(Item item, int size, int pass) {
    Colour colour;
    colour.black = (2 * count_bits(item.white_rows) > size) != pass;
    u32 rows = colour.black ? ~item.white_rows & ((1u << size) - 1) : item.white_rows;
    colour.odd_rows = rows & (colour.black ? 0x55555555u : 0xaaaaaaaau);
    colour.even_rows = rows ^ colour.odd_rows;
    colour.odd_levels = max(count_bits(colour.odd_rows), 1);
    colour.all_even = every_column((size + 1) / 2) | FILLER;
    colour.flip = pass ? colour.all_even : 0;
    return colour;
}

// Returns the set of the cell for one of the item's sets of white even columns.
FUNCTION u32 selected_set(Item item, int index, GLOBAL const u16 *sets, int size) {
    u32 white = sets[item.even_start + index];
    return colour_of(item, size, 1).black ? white ^ every_column((size + 1) / 2) : white;
}

// The rows of each parity come from the middle outward, since a queen there rules out the most.
FUNCTION Level level_of(Colour colour, int depth, GLOBAL const u16 *free, int size) {
    int odd = depth < colour.odd_levels;
    u32 rows = odd ? colour.odd_rows : colour.even_rows;
    int before = odd ? depth : depth - colour.odd_levels;
    Level level;
    level.free = FILLER;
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

// Returns the columns that are available at the first level of a task, below the task's number.
FUNCTION u32 first_columns(Item item, Colour colour, int task, GLOBAL const u16 *sets, int size) {
    u32 white = sets[item.odd_start + task];
    u32 odd = colour.black ? white ^ every_column(size / 2) : white;
    return task << task_shift(size) | odd | FILLER;
}

// The squares of a level on which a queen may stand. The masks may be vectors.
#define CHOICES(level, columns, up, down) \
    ((columns) & (level).free & ~((up) >> (level).rising | (down) >> (level).falling))

// The cells that an item does not select start at this, and stay negative: the colour with fewer
// queens has at most 7! * 7! placements in a cell. They are cleared before the table is read.
#define UNWANTED (-(1 << 30))
