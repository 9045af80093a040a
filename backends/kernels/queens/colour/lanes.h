// Vectors of LANES words, and a way to move the lanes that are wanted to the front of one.

#if LANES == 1
typedef u32 Lanes;
#define LANE(lanes, index) (lanes)
#define FIRST_LANES(count) (~0u)
#else
typedef u32 Lanes __attribute__((ext_vector_type(8), aligned(4)));
#define LANE_NUMBERS ((Lanes)(0, 1, 2, 3, 4, 5, 6, 7))
#define LANE(lanes, index) (lanes)[index]
// A mask of as many lanes as `count`, which is at least 1.
#define FIRST_LANES(count) __builtin_astype(LANE_NUMBERS < (u32)(count), Lanes)
#endif

#define AT(array, index) (*(GLOBAL Lanes *)((array) + (index)))

// `nonzero` selects lanes, of values below 2^31. `packed` moves those of any vector to its front.
typedef struct {
    Lanes order;
    int count;
} Selection;

#if LANES > 1 && defined(__AVX2__)
typedef int Signed __attribute__((ext_vector_type(8)));

// Entry m of the table has the numbers of the bits of m, from the lowest up, in four bits each.
#define ORDERS_2(higher) higher, (higher) << 4
#define ORDERS_4(higher) ORDERS_2(higher), ORDERS_2((higher) << 4 | 1)
#define ORDERS_8(higher) ORDERS_4(higher), ORDERS_4((higher) << 4 | 2)
#define ORDERS_16(higher) ORDERS_8(higher), ORDERS_8((higher) << 4 | 3)
#define ORDERS_32(higher) ORDERS_16(higher), ORDERS_16((higher) << 4 | 4)
#define ORDERS_64(higher) ORDERS_32(higher), ORDERS_32((higher) << 4 | 5)
#define ORDERS_128(higher) ORDERS_64(higher), ORDERS_64((higher) << 4 | 6)
__constant u32 ORDERS[256] = {ORDERS_128(0u), ORDERS_128(7u)};

FUNCTION Selection nonzero(Lanes lanes) {
    int mask = __builtin_ia32_movmskps256(__builtin_astype(-lanes, float8));
    Selection selection = {(Lanes)ORDERS[mask] >> 4 * LANE_NUMBERS, count_bits(mask)};
    return selection;
}

FUNCTION Lanes packed(Lanes lanes, Selection selection) {
    Signed order = __builtin_astype(selection.order, Signed);
    Signed moved = __builtin_ia32_permvarsi256(__builtin_astype(lanes, Signed), order);
    return __builtin_astype(moved, Lanes);
}
#else
FUNCTION Selection nonzero(Lanes lanes) {
    Selection selection = {lanes, 0};
#pragma unroll
    for (int lane = 0; lane < LANES; lane++) selection.count += LANE(lanes, lane) != 0;
    return selection;
}

FUNCTION Lanes packed(Lanes lanes, Selection selection) {
    Lanes moved = lanes;
    int count = 0;
#pragma unroll
    for (int lane = 0; lane < LANES; lane++) {
        LANE(moved, count) = LANE(lanes, lane);
        count += LANE(selection.order, lane) != 0;
    }
    return moved;
}
#endif
