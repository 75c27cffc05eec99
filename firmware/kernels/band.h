/* A convolution whose neighbouring positions overlap in one patch, a band, so that each input is
 * widened once. The filter's taps are the slices of the band: columns along time, or else pixels
 * along the second axis, each with the channels of all its rows. */
#pragma once
#include "conv.h"

/* The channels of every row at pixel `at`. */
DL_INLINE void dl_band_slice(const dl_filter *f, const int8_t *const *rows, int count, int at,
                             uint8_t *slice)
{
    const int channels = f->inputs / count;
    DL_TAPS(DL_WHOLE)
    for (int t = 0; t < count; t++) {
        if (channels % 4 == 0) {
            dl_widen(f, dl_entry(f, slice, t * channels), rows[t] + at * channels, channels);
            continue;
        }
        for (int c = 0; c < channels; c++)
            dl_set_entry(f, slice, dl_order(f, t * channels + c), rows[t][at * channels + c]);
    }
}

/* A column along the second axis `a`, in bands of up to `most` positions, which is even. */
DL_INLINE void dl_bands(const dl_filter *f, const dl_across *a, int most, const void *ram,
                        const int8_t *const *rows, int row_count, int8_t *out, void *patch)
{
    const int size = f->outputs, pairs = dl_is_dsp(f);
    DL_ROLLED
    for (int x = 0; x < a->out_width; x += most) {
        int count = a->out_width - x < most ? a->out_width - x : most;
        if (pairs && a->out_width % 2 && count % 2) /* one position is done twice */
            x--, count++;
        int at = x * a->stride - a->pad;
        const int end = at + (count - 1) * a->stride + a->kernel;
        const int real_end = dl_never_outside(a) || end < a->width ? end : a->width;
        uint8_t *slice = (uint8_t *)patch;
        if (!dl_never_outside(a) && (at < 0 || end > a->width)) {
            const int8_t entry = pairs ? 0 : (int8_t)(f->input_zero ^ -128);
            const int before = at < 0 ? (end < 0 ? end : 0) - at : 0;
            const int after = end - (at > real_end ? at : real_end);
            DL_ROLLED
            for (int j = 0; j < before + after; j++) {
                const int place = j < before ? j : end - at - after + j - before;
                dl_fill(dl_entry(f, patch, place * f->inputs), entry, f->inputs << pairs);
            }
            slice = dl_entry(f, slice, before * f->inputs), at += before;
        }
        DL_TWICE
        for (; at < real_end; at++, slice = dl_entry(f, slice, f->inputs))
            dl_band_slice(f, rows, row_count, at, slice);
        int8_t *const first = out + x * size, *const last = first + count * size;
        if (pairs) {
            f->full(patch, dl_weights(f, ram, 0), (intptr_t)dl_channels(f, ram, 0), first, last,
                    f->range.zero_point, first, first + size - 4, 0);
            continue;
        }
        DL_ROLLED
        for (int k = 0; k < count; k++) {
            const void *own = dl_entry(f, patch, k * a->stride * f->inputs);
            const dl_span all = {0, f->taps};
            dl_multiply(f, dl_product_of(f, ram, own, all, 0), first + k * size);
        }
    }
    if (pairs)
        dl_clamp_all(out, a->out_width * size, f->range);
}
