// Lists the ways to fill a quarter of the board's rows, for every set of as many columns, with one
// set to a thread. A way is stored as the union of its queens' masks, which diagonals.py defines.
//
// Sets are numbered in rising order of their bits. So the number of one is a sum of binomial
// coefficients, with a term for each of its columns.

#define CHOOSE(n, k) binomials[(n) * (MOST_ROWS + 1) + (k)]

FUNCTION int highest_bit(u64 bits) { return 63 - leading_zeros(bits); }

FUNCTION u32 set_numbered(int number, int size, int rows, GLOBAL const int *binomials) {
    u32 columns = 0;
    for (int column = size - 1; rows > 0; column--) {
        if (CHOOSE(column, rows) > number) continue;
        number -= CHOOSE(column, rows--);
        columns |= 1u << column;
    }
    return columns;
}

// If `listing` is 0, counts each set's ways into `starts`. Otherwise writes them at those offsets.
KERNEL list_quarters(GLOBAL const u64 *masks, int side, GLOBAL const u32 *free, int size, int top,
                     int rows, GLOBAL const int *binomials, int base, int first, int count,
                     int listing, GLOBAL int *starts, GLOBAL u64 *ways) {
    FOR_EACH_ITEM(item, count) {
        int set = first + item, found = 0, depth = 0;
        u32 left[MOST_ROWS + 1], rising[MOST_ROWS + 1], falling[MOST_ROWS + 1];
        u32 untried[MOST_ROWS + 1];
        u64 combined[MOST_ROWS + 1];
        left[0] = set_numbered(set, size, rows, binomials);
        rising[0] = falling[0] = combined[0] = 0;
        untried[0] = rows ? left[0] & free[top] : 0;
        while (depth >= 0) {
            if (depth == rows) {
                if (listing) ways[starts[base + set] + found] = combined[depth];
                found++;
            }
            if (!untried[depth]) {
                depth--;
                continue;
            }
            int column = highest_bit(untried[depth]), next = depth + 1;
            u32 queen = 1u << column;
            untried[depth] ^= queen;
            left[next] = left[depth] ^ queen;
            rising[next] = (rising[depth] | queen) >> 1;
            falling[next] = (falling[depth] | queen) << 1;
            combined[next] = combined[depth] | masks[(side * size + top + depth) * size + column];
            untried[next] = left[next] & ~(rising[next] | falling[next]);
            if (next < rows) untried[next] &= free[top + next];
            depth = next;
        }
        if (!listing) starts[base + set] = found;
    }
}
