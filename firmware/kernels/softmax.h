/* Softmax in tflite-micro's fixed point, with the exponential from a table. */
#pragma once
#include "requantise.h"

/* 1 / (1 + x) for x in [0, 1), both with 31 fraction bits, by three Newton steps. */
DL_INLINE int32_t dl_reciprocal_of_one_plus(uint32_t x)
{
    const int32_t half = (int32_t)((x + 0x80000000u) >> 1);
    int32_t estimate = 1515870810 + dl_small_product(-1010580540, half); /* 48/17 - 32/17 half */
    DL_UNROLL
    for (int step = 0; step < 3; step++) {
        const int32_t error = (1 << 29) - dl_positive_product(half, estimate);
        estimate += 4 * dl_small_product(error, estimate);
    }
    return estimate >= 1 << 30 ? INT32_MAX : 2 * estimate;
}

/* exponentials[d] is for a byte d below the largest; from `last` on they are all the same. */
DL_INLINE void dl_softmax(const int32_t *exponentials, int last, const int8_t *in, int8_t *out,
                          int depth)
{
    int largest = in[0];
    DL_UNROLL
    for (int i = 1; i < depth; i++)
        largest = in[i] > largest ? in[i] : largest;

    uint32_t total = 0;
    DL_UNROLL
    for (int i = 0; i < depth; i++) {
        const int below = largest - in[i];
        total += ((uint32_t)exponentials[below < last ? below : last] + 2048) >> 12;
    }
    int length = 20; /* the largest byte alone gives 2^19 */
    while (total >> length)
        length++;
    const int32_t inverse = dl_reciprocal_of_one_plus((total << (32 - length)) - 0x80000000u);

    DL_UNROLL
    for (int i = 0; i < depth; i++) {
        const int below = largest - in[i];
        const int32_t share =
            dl_positive_product(exponentials[below < last ? below : last], inverse);
        out[i] = (int8_t)dl_clamp((((share >> (length + 2)) + 1) >> 1) - 128, -128, 127);
    }
}

DL_INLINE void dl_softmax_rows(const int32_t *exponentials, int last, const int8_t *in, int8_t *out,
                               int rows, int depth)
{
    for (int row = 0; row < rows; row++)
        dl_softmax(exponentials, last, in + row * depth, out + row * depth, depth);
}
