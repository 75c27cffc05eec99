/* Convolution and dense: each output is the dot product of a patch with a row of weights. */
#pragma once
#include "dot.h"

DL_INLINE dl_product dl_product_of(const dl_filter *f, const void *ram, const void *patch,
                                   dl_span span, int group)
{
    const int size = dl_tap_size(f);
    const dl_product p = {dl_entry(f, patch, span.first * size), span.first * size,
                          (span.end - span.first) * size, ram, group};
    return p;
}

/* A recurrence's sums are int16, kept as a low and a high byte. */
DL_INLINE int dl_output_bytes(const dl_filter *f)
{
    return f->range.high > INT8_MAX ? 2 : 1;
}

DL_INLINE int8_t *dl_put(const dl_filter *f, int8_t *out, int32_t value)
{
    if (dl_output_bytes(f) == 2)
        *(uint8_t *)out++ = (uint8_t)value;
    *out = (int8_t)(value >> 8 * (dl_output_bytes(f) - 1));
    return out + 1;
}

DL_INLINE void dl_multiply_plain(const dl_filter *f, dl_product p, int8_t *out)
{
    uint32_t excess;
    int c = dl_dot_rows(f, p, out, dl_output_bytes(f), &excess);
    const dl_channel *channel = dl_channel_of(f, p.ram, p.group * (f->outputs / f->groups) + c);
    out += c * dl_output_bytes(f);
    DL_ROLLED
    while (c < f->outputs / f->groups) {
        uint32_t sums[4];
        if (dl_split(f, 0, f->outputs) && c == f->in_ram)
            channel = dl_channel_of(f, p.ram, c);
        const int count = dl_dot(f, p, c, sums);
        c += count;
        DL_ROLLED
        for (const uint32_t *sum = sums; sum != sums + count; sum++)
            out = dl_put(f, out, dl_output(f, channel++, *sum - excess));
    }
}

/* One group's outputs at one position. */
DL_INLINE void dl_multiply(const dl_filter *f, dl_product p, int8_t *out)
{
    const int outputs = f->outputs / f->groups;
    if (dl_is_dsp(f)) {
        dl_dot_all(f, p, dl_output_bytes(f), out);
        dl_clamp_all(out, outputs, f->range);
        return;
    }
    dl_multiply_plain(f, p, out);
}

/* The outputs of `count` patches: one, or two that share each load of a weight. */
DL_INLINE void dl_multiply_patches(const dl_filter *f, const void *ram, const void *patch,
                                   dl_span span, int count, int8_t *out, int8_t *second_out)
{
    dl_product p = dl_product_of(f, ram, patch, span, 0);
    if (count == 1) {
        dl_multiply(f, p, out);
        return;
    }
    dl_dot_dsp(f, f->pair, 1, p, f->outputs / 4 * 4, 1, out, second_out);
    dl_dot_rest(f, p, 1, out);
    p.entries = dl_entry(f, p.entries, f->pair_spacing);
    dl_dot_rest(f, p, 1, second_out);
    dl_clamp_all(out, f->outputs, f->range);
    dl_clamp_all(second_out, f->outputs, f->range);
}

/* How many of the columns left to take together. A wide column finds its pairs within itself.
 * The count is hidden from the compiler, unless the run is `spelled`: a few constant columns. */
DL_INLINE int dl_columns(const dl_filter *f, int left, int spelled)
{
    if (!f->pair || f->across.out_width % 2 == 0 || f->across.out_width > 8)
        return 1;
    int columns = left > 1 ? 2 : 1;
    if (!spelled) {
        DL_OPAQUE(columns);
    }
    return columns;
}

/* Counts down through a pair, in a way that keeps compilers from copying the loop's body. */
DL_INLINE int dl_one_less(const dl_filter *f, int *count, int spelled)
{
    if (!f->pair)
        return 0;
    if (!spelled) {
        DL_OPAQUE(*count);
    }
    return --*count >= 0;
}

/* Columns with a second axis, or with groups: one, or two with their taps end to end. */
DL_INLINE void dl_conv(const dl_filter *f, const void *ram, const int8_t *const *taps,
                       dl_span span, int8_t *const *outs, int columns, void *patch)
{
    const int width = f->across.out_width, size = f->outputs / f->groups * dl_output_bytes(f);
    int8_t *out = outs[0];
    if (!f->pair) {
        DL_ROLLED
        for (int x = 0; x < width; x++) {
            DL_ROLLED
            for (int group = 0; group < f->groups; group++, out += size) {
                dl_gather(f, taps, span, x, group, patch);
                dl_multiply(f, dl_product_of(f, ram, patch, span, group), out);
            }
        }
        return;
    }
    /* A position's partner is in the other column, or else the next in its own. */
    const int next = columns == 1;
    const int8_t *const *const other_taps = next ? taps : taps + f->taps;
    int8_t *other_out = next ? out + size : outs[1];
    DL_ROLLED
    for (int x = 0; x < width; x += 1 + next, out += size << next, other_out += size << next) {
        const int count = width % 2 && x + next == width ? 1 : 2;
        if (dl_tap_size(f) < 32) { /* with larger taps, a loop is worth the code that it saves */
            dl_gather(f, taps, span, x, 0, patch);
            if (count == 2)
                dl_gather(f, other_taps, span, x + next, 0, dl_entry(f, patch, f->pair_spacing));
        } else {
            int second = count - 1;
            DL_ROLLED
            do {
                dl_gather(f, second ? other_taps : taps, span, x + (second & next), 0,
                          dl_entry(f, patch, second * f->pair_spacing));
            } while (dl_one_less(f, &second, 0));
        }
        dl_multiply_patches(f, ram, patch, span, count, out, other_out);
    }
}
