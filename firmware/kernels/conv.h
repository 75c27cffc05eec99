/* Convolution and dense. The inputs of one position are widened to a patch of int16, and each
 * output channel is the dot product of that patch with a row of weights. */
#pragma once
#include "dot.h"

DL_INLINE int dl_round_up(int count)
{
    return (count + 3) / 4 * 4;
}

/* Whole words are widened in the order 0, 2, 1, 3, and the weights are stored to match. */
DL_INLINE int16_t *dl_widen(const dl_filter *f, int16_t *patch, const int8_t *bytes, int count)
{
#if DL_DSP
    if (dl_is_tuned(f) && f->inputs % 4 == 0) {
        int i = 0;
        DL_UNROLL
        for (; i < count / 16 * 16; i += 16) { /* loads in a row cost one cycle each */
            const uint32_t a = dl_load(bytes + i), b = dl_load(bytes + i + 4);
            const uint32_t c = dl_load(bytes + i + 8), d = dl_load(bytes + i + 12);
            dl_store(patch + i, dl_even_bytes(a));
            dl_store(patch + i + 2, dl_odd_bytes(a));
            dl_store(patch + i + 4, dl_even_bytes(b));
            dl_store(patch + i + 6, dl_odd_bytes(b));
            dl_store(patch + i + 8, dl_even_bytes(c));
            dl_store(patch + i + 10, dl_odd_bytes(c));
            dl_store(patch + i + 12, dl_even_bytes(d));
            dl_store(patch + i + 14, dl_odd_bytes(d));
        }
        DL_UNROLL
        for (; i < count; i += 4) {
            const uint32_t a = dl_load(bytes + i);
            dl_store(patch + i, dl_even_bytes(a));
            dl_store(patch + i + 2, dl_odd_bytes(a));
        }
        return patch + count;
    }
#else
    (void)f;
#endif
    DL_UNROLL
    for (int i = 0; i < count; i++)
        patch[i] = bytes[i];
    return patch + count;
}

DL_INLINE void dl_gather(const dl_filter *f, const int8_t *const *taps, int x, int16_t *patch)
{
    const dl_across *a = &f->across;
    const int start = x * a->stride - a->pad;
    const int inside = !f->padding || (start >= 0 && start + a->kernel <= a->width);
    if (a->dilation == 1 && inside) {
        for (int t = 0; t < f->taps; t++)
            patch = dl_widen(f, patch, taps[t] + start * f->inputs, a->kernel * f->inputs);
        return;
    }
    for (int t = 0; t < f->taps; t++) {
        DL_UNROLL
        for (int j = 0; j < a->kernel; j++)
            patch = dl_widen(f, patch, dl_pixel(f, taps[t], x, j), f->inputs);
    }
}

DL_INLINE void dl_multiply_plain(const dl_filter *f, const int16_t *patch, int8_t *out)
{
    const int depth = dl_depth(f);
    const uint32_t excess = dl_excess(patch, depth);
    for (int c = 0; c < f->outputs;) {
        uint32_t sums[4];
        const int count = dl_dot(f, c, patch, 0, depth, sums);
        for (int i = 0; i < count; i++, c++)
            out[c] = dl_output(f, c, (int32_t)(sums[i] - excess));
    }
}

/* The channels left over after the groups of eight. */
DL_INLINE void dl_multiply_rest(const dl_filter *f, const int16_t *patch, int8_t *out)
{
    const int depth = dl_round_up(dl_depth(f)), done = f->outputs / 8 * 8;
    if (f->rest) {
        f->rest(patch, (const int8_t *)f->weights + done * depth, f->channels + done, out + done,
                depth, 1, f->range.zero_point, 0);
    }
    dl_clamp_all(out, f->outputs, f->range);
}

DL_INLINE void dl_multiply(const dl_filter *f, const int16_t *patch, int8_t *out)
{
    if (!dl_is_tuned(f)) {
        dl_multiply_plain(f, patch, out);
        return;
    }
    if (f->full) {
        f->full(patch, f->weights, f->channels, out, dl_round_up(dl_depth(f)), f->outputs / 8,
                f->range.zero_point, 0);
    }
    dl_multiply_rest(f, patch, out);
}

/* One output column. A layer that pairs positions may leave the last one `waiting` (its output
 * address, with its patch ready) for a partner in the next column. Returns the new `waiting`. */
DL_INLINE int8_t *dl_conv(const dl_filter *f, const int8_t *const *taps, int8_t *out,
                          int16_t *patch, int8_t *waiting)
{
    for (int x = 0; x < f->across.out_width; x++, out += f->outputs) {
        int16_t *const second = patch + f->pair_spacing;
        dl_gather(f, taps, x, f->pair && waiting ? second : patch);
        if (!f->pair) {
            dl_multiply(f, patch, out);
        } else if (!waiting) {
            waiting = out;
        } else {
            f->pair(patch, f->weights, f->channels, waiting, dl_round_up(dl_depth(f)),
                    f->outputs / 4 & ~1, f->range.zero_point, (intptr_t)out);
            dl_multiply_rest(f, patch, waiting);
            dl_multiply_rest(f, second, out);
            waiting = NULL;
        }
    }
    return waiting;
}

DL_INLINE void dl_conv_flush(const dl_filter *f, const int16_t *patch, int8_t *waiting)
{
    if (f->pair && waiting)
        dl_multiply(f, patch, waiting);
}
