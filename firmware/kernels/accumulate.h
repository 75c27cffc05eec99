/* A dense layer over many columns, taken a few at a time into int32 totals. */
#pragma once
#include "dot.h"

/* The DSP routines take four inputs a step: so many zeros go before the patch's first tap. */
DL_INLINE int dl_leading_zeros(const dl_filter *f, int first_tap)
{
    return dl_is_dsp(f) ? first_tap * dl_tap_size(f) & 3 : 0;
}

/* Puts the column for tap first_tap + j into the patch. */
DL_INLINE void dl_accumulate_column(const dl_filter *f, int16_t *patch, int first_tap, int j,
                                    const int8_t *column)
{
    const int size = dl_tap_size(f);
    dl_widen(f, dl_entry(f, patch, dl_leading_zeros(f, first_tap) + j * size), column, size);
    if (size < 8) { /* a patch has more such columns than there are registers */
        DL_BARRIER();
    }
}

/* Adds the products of the patch's `count` columns with the weights of taps first_tap and up. */
DL_INLINE void dl_accumulate(const dl_filter *f, const void *ram, int16_t *patch,
                             int first_tap, int count, int32_t *totals)
{
    const int size = dl_tap_size(f), lead = dl_leading_zeros(f, first_tap);
    const dl_product p = {(uint8_t *)patch, first_tap * size - lead, lead + count * size, ram, 0};
    if (dl_is_dsp(f)) {
        for (int i = 0; size % 4 && i < 3; i++) {
            patch[i] = i < lead ? 0 : patch[i];
            patch[p.count + i] = 0;
        }
        dl_dot_all(f, p, 4, (int8_t *)totals);
        return;
    }
    uint32_t excess;
    int c = dl_dot_rows(f, p, totals, 4, &excess);
    DL_ROLLED
    while (c < f->outputs) {
        uint32_t sums[4];
        const int channels = dl_dot(f, p, c, sums);
        for (int i = 0; i < channels; i++)
            ((uint32_t *)totals)[c++] += sums[i] - excess;
    }
}

DL_INLINE void dl_accumulate_finish(const dl_filter *f, const void *ram, const int32_t *totals,
                                    int8_t *out)
{
    DL_UNROLL
    for (int c = 0; c < f->outputs; c++)
        out[c] = (int8_t)dl_output(f, dl_channel_of(f, ram, c), (uint32_t)totals[c]);
}
