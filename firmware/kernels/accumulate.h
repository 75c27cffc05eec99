/* A dense layer over many columns, taken a few at a time into int32 totals. */
#pragma once
#include "conv.h"

/* Adds the products of `count` columns with the weights of taps first_tap and up. */
DL_INLINE void dl_accumulate(const dl_filter *f, const int8_t *const *taps, int first_tap,
                             int count, int32_t *totals, int16_t *patch)
{
    const int size = f->across.kernel * f->inputs, start = first_tap * size;
    const int8_t *const weights = (const int8_t *)f->weights;
    /* The assembly kernels take four inputs a step: zeros fill the steps at both ends. */
    const int lead = dl_is_tuned(f) && size % 4 ? start % 4 : 0;
    int16_t *end = patch + lead;
    if (size % 4)
        patch[0] = patch[1] = patch[2] = 0;
    for (int t = 0; t < count; t++)
        end = dl_widen(f, end, taps[t], size);
    if (size % 4)
        end[0] = end[1] = end[2] = 0;

    if (dl_is_tuned(f)) {
        const int depth = dl_round_up(lead + count * size), row = dl_round_up(dl_depth(f));
        const int done = f->outputs / 8 * 8, others = (f->outputs - done + 1) / 2 * 2;
        if (f->full) {
            f->full(patch, weights + 8 * (start - lead), NULL, totals, depth, done / 8, 0,
                    8 * (row - depth));
        }
        if (f->rest) {
            f->rest(patch, weights + done * row + others * (start - lead), NULL, totals + done,
                    depth, 1, 0, 0);
        }
    } else {
        const uint32_t excess = dl_excess(patch, count * size);
        for (int c = 0; c < f->outputs;) {
            uint32_t sums[4];
            const int channels = dl_dot(f, c, patch, start, count * size, sums);
            for (int i = 0; i < channels; i++)
                totals[c++] += (int32_t)(sums[i] - excess);
        }
    }
}

DL_INLINE void dl_accumulate_finish(const dl_filter *f, const int32_t *totals, int8_t *out)
{
    for (int c = 0; c < f->outputs; c++)
        out[c] = dl_output(f, c, totals[c]);
}
