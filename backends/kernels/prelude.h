// What both preludes have in common.

#define THREAD_IN_GRID (GROUP_IN_GRID * GROUP_SIZE + THREAD_IN_GROUP)

// Deals the items out to the threads, however many there are of each.
#define FOR_EACH_ITEM(item, count) \
    for (int item = THREAD_IN_GRID; item < (count); item += GRID_SIZE * GROUP_SIZE)

// Write constants as float literals and cast them: a device may have no 64-bit floats at all.
#define REAL(constant) ((real)(constant))
