// Copies the results of some rows to their place in the user's array, as its type, RESULT.

KERNEL store_results(GLOBAL const double *part, int count, GLOBAL RESULT *whole, int start) {
    FOR_EACH_ITEM(row, count) whole[start + row] = (RESULT)part[row];
}
