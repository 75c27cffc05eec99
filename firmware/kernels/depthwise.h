/* Depthwise convolution: output channel c reads input channel c / multiplier. */
#pragma once
#include "filter.h"

DL_INLINE void dl_depthwise_position(const dl_filter *f, const int8_t *const *pixels, int8_t *out)
{
    const int count = f->taps * f->across.kernel, multiplier = f->outputs / f->inputs;
    const int8_t *weights = (const int8_t *)f->weights;
    if (!dl_is_tuned(f)) {
        for (int c = 0; c < f->outputs; c++) {
            int32_t sum = 0;
            for (int k = 0; k < count; k++)
                sum += pixels[k][c / multiplier] * *weights++;
            out[c] = dl_output(f, c, sum);
        }
        return;
    }
    /* One pass for each multiple. The last group overlaps if the channels do not fill it. */
    const dl_channel *channels = f->channels;
    const int groups = f->inputs / 4, last = f->inputs - 4;
    for (int pass = 0; pass < multiplier; pass++) {
        f->full(pixels, weights, channels, out + pass, count, groups, f->range.zero_point, 0);
        weights += 4 * groups * count;
        channels += 4 * groups;
        if (f->inputs % 4) {
            f->full(pixels, weights, channels, out + last * multiplier + pass, count, 1,
                    f->range.zero_point, last);
            weights += 4 * count;
            channels += 4;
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
            DL_UNROLL
            for (int t = 0; t < f->taps; t++)
                pixels[t * f->across.kernel + j] = dl_pixel(f, taps[t], x, j);
        }
        dl_depthwise_position(f, pixels, out);
    }
}
