// Solves the linear system of a Newton step, by Gaussian elimination of one row as each arrives.
// The matrix is nearly triangular, because time runs one way, so it needs no pivoting.
//
// A row has WIDTH entries and then SIDES right-hand sides. Only what lies right of the diagonal is
// kept: in the thread's own memory if PADDED, and otherwise in scratch memory.

#define SIDES (GREEKS ? 3 : 1)
#define SYSTEM_SIZE (MAX_NODES * (MAX_NODES - 1) / 2 + MAX_NODES * SIDES)
#define PLACE(i, k) ((i) * (WIDTH + SIDES - 1) - (i) * ((i) + 1) / 2 + (k) - 1)
#if PADDED
typedef working *System;
#define ENTRY(i, k) system[PLACE(i, k)]
#else
typedef GLOBAL working *System;
// A GPU's threads interleave their systems, and a CPU's keep them apart.
#define ENTRY(i, k) system[PLACE(i, k) * (LANES == 1 ? GRID_SIZE * GROUP_SIZE : 1)]
#endif
#define FOR_EACH_COLUMN_AFTER(k, i) UNROLLED for (int k = (i) + 1; k < WIDTH + SIDES; k++)

// Takes row i, which must follow the rows before it, with `diagonal` added to its i-th entry.
FUNCTION void add_row(Scheme scheme, int i, working *row, working diagonal, System system) {
    FOR_EACH_NODE(j) {
        if (j < i) {
            FOR_EACH_COLUMN_AFTER(k, j) row[k] -= row[j] * ENTRY(j, k);
        } else if (j == i) {
            working inverse = working_reciprocal(row[j] + diagonal);
            FOR_EACH_COLUMN_AFTER(k, j) ENTRY(j, k) = row[k] * inverse;
        }
    }
}

// Gives the solution for one right-hand side, with 0 in any padding.
FUNCTION void solve_side(Scheme scheme, System system, int side, working *solution) {
    UNROLLED for (int i = WIDTH - 1; i >= 0; i--) {
        solution[i] = 0.0f;
        if (i >= scheme.nodes) continue;
        working value = ENTRY(i, WIDTH + side);
        UNROLLED for (int k = i + 1; k < WIDTH; k++) value -= ENTRY(i, k) * solution[k];
        solution[i] = value;
    }
}
