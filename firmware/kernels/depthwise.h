/* Depthwise convolution: output channel c reads input channel c / multiplier. */
#pragma once
#include "filter.h"

DL_INLINE void dl_depthwise_position(const dl_filter *f, const int8_t *const *pixels, int8_t *out)
{
    const int count = f->taps * f->across.kernel, multiplier = f->outputs / f->inputs;
    const int8_t *weights = (const int8_t *)f->weights;
    if (!dl_is_dsp(f)) {
        DL_ROLLED
        for (int c = 0; c < f->outputs; c++, weights += count) {
            int32_t sum = 0;
            DL_TAPS()
            for (int k = 0; k < count; k++)
                sum += pixels[k][(unsigned)c / (unsigned)multiplier] * weights[k];
            out[c] = (int8_t)dl_output(f, (const dl_channel *)f->channels + c, (uint32_t)sum);
        }
        return;
    }
    /* One pass for each multiple. The last group overlaps if the channels do not fill it. */
    const int full = f->inputs / 4 * 4, last = f->inputs - 4, zero = f->range.zero_point;
    DL_ROLLED
    for (int pass = 0; pass < multiplier; pass++) {
        f->full(pixels, weights, 0, out + pass, full - 4, zero);
        weights += full * (count + 12);
        if (f->inputs % 4) {
            f->full(pixels, weights, last, out + last * multiplier + pass, last, zero);
            weights += 4 * (count + 12);
        }
    }
    dl_clamp_all(out, f->outputs, f->range);
}

/* One output column of a layer with a second axis. `pixels` has room for a position's taps. */
DL_INLINE void dl_depthwise(const dl_filter *f, const int8_t *const *taps, const int8_t **pixels,
                            int8_t *out)
{
    for (int x = 0; x < f->across.out_width; x++, out += f->outputs) {
        for (int j = 0; j < f->across.kernel; j++) {
            const int at = dl_position(&f->across, x, j);
            DL_UNROLL
            for (int t = 0; t < f->taps; t++) {
                pixels[t * f->across.kernel + j] = dl_is_padding(&f->across, at)
                                                       ? (const int8_t *)f->padding
                                                       : taps[t] + at * f->inputs;
            }
        }
        dl_depthwise_position(f, pixels, out);
    }
}
