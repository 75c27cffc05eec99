/* Depthwise convolution of several columns along time. The portable path is depthwise.h's. */
#pragma once
#include "depthwise.h"

#if DL_DSP
/* Swaps the second half of one word with the first half of another. */
DL_INLINE void dl_swap_halves(uint32_t first, uint32_t second, int8_t *to_first, int8_t *to_second)
{
    uint32_t low, high;
    __asm__("pkhbt %0, %2, %3, lsl #16\n\tpkhtb %1, %3, %2, asr #16"
            : "=&r"(low), "=r"(high) : "r"(first), "r"(second));
    dl_store(to_second, high);
    dl_store(to_first, low);
}

/* That for `size` bytes of each of two sources, whose words lie `step` bytes apart. */
DL_INLINE void dl_swap_all(const int8_t *a, const int8_t *b, int step, int8_t *to_a, int8_t *to_b,
                           int to_step, int size)
{
    DL_UNROLL
    for (int i = 0; i + 1 < size / 4; i += 2) {
        uint32_t a0 = dl_load(a + i * step), a1 = dl_load(a + (i + 1) * step);
        uint32_t b0 = dl_load(b + i * step), b1 = dl_load(b + (i + 1) * step);
        DL_TOGETHER(a0, a1, b0, b1);
        dl_swap_halves(a0, b0, to_a + i * to_step, to_b + i * to_step);
        dl_swap_halves(a1, b1, to_a + (i + 1) * to_step, to_b + (i + 1) * to_step);
    }
    const int last = size / 4 - 1;
    if (size % 8)
        dl_swap_halves(dl_load(a + last * step), dl_load(b + last * step), to_a + last * to_step,
                       to_b + last * to_step);
}

DL_INLINE void dl_zip(int8_t *row, const int8_t *first, const int8_t *second, int channels)
{
    dl_swap_all(first, second, 4, row, row + 4, 8, channels);
}

/* A lone column is both `first`, which is written last, and `second`. */
DL_INLINE void dl_unzip(const dl_filter *f, int8_t *row, int8_t *first, int8_t *second)
{
    dl_clamp_all(row, 2 * f->outputs, f->range);
    dl_swap_all(row, row + 4, 8, first, second, 4, f->outputs);
}

DL_INLINE void dl_zipped(const dl_filter *f, int8_t *rows, int columns)
{
    (columns > 2 ? f->full : f->pair)(rows, f->weights, 0, NULL, rows + 2 * f->outputs,
                                      f->range.zero_point);
}
#endif
