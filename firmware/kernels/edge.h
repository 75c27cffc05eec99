/* A dilated convolution whose left edge keeps the sums of its taps on shared columns.
 *
 * From column `first` on, `dilation` edges have their last tap on a shared column, as many have
 * their last two, and so on. A column moves left by one in each period, so its sums serve
 * `dilation` windows. The state is the oldest slot, and then a ring for each number of taps. */
#pragma once
#include "conv.h"

typedef struct {
    int first;
    unsigned dilation;
    dl_routine *keep, *kept;
} dl_edge;

/* How many last taps have kept sums in both of the columns from `at` on. */
DL_INLINE int dl_kept_taps(const dl_filter *f, const dl_edge *e, int at, int columns)
{
    const unsigned place = (unsigned)(at - e->first), d = e->dilation;
    if (!DL_DSP || columns < 2 || place >= (unsigned)(f->taps - 1) * d || place % d == d - 1)
        return 0;
    return (int)(place / d) + 1;
}

/* What is left to multiply. That is at least one tap, even if it is padding. */
DL_INLINE dl_span dl_edge_taps(const dl_filter *f, const dl_edge *e, int at, int columns,
                               dl_span span)
{
    const int kept = dl_kept_taps(f, e, at, columns);
    if (kept) {
        span.end = f->taps - kept;
        span.first = span.first < span.end ? span.first : span.end - 1;
    }
    return span;
}

DL_INLINE int32_t *dl_edge_sums(const dl_filter *f, const dl_edge *e, int32_t *state, int taps,
                                int place)
{
    const int slot = (int)((unsigned)(state[0] + place) % e->dilation);
    return state + 1 + ((taps - 1) * (int)e->dilation + slot) * f->outputs;
}

DL_INLINE void dl_edge_multiply(const dl_filter *f, const dl_edge *e, int32_t *state, int at,
                                const void *weights, const int16_t *patch, dl_span span,
                                int columns, int8_t *out, int8_t *second_out)
{
    const int kept = dl_kept_taps(f, e, at, columns), place = at - e->first;
    if (!kept) {
        dl_multiply_patches(f, weights, patch, span, columns, out, second_out);
        return;
    }
    const int start = span.first * f->inputs, count = span.end * f->inputs - start;
    e->kept(patch + start, (const int8_t *)weights + 4 * start, (intptr_t)f->channels, out,
            out + f->outputs, f->range.zero_point, second_out, patch + start + count,
            dl_lead(count, 7), 4 * (dl_depth(f) - count), dl_edge_sums(f, e, state, kept, place),
            dl_edge_sums(f, e, state, kept, place + 1));
    dl_clamp_all(out, f->outputs, f->range);
    dl_clamp_all(second_out, f->outputs, f->range);
}

#if DL_DSP
/* The sums that the next window adds. `patch` has all but the first tap of the first shared column,
 * and every column that is about to enter a ring starts its kept taps with the same inputs. */
DL_INLINE void dl_edge_keep(const dl_filter *f, const dl_edge *e, int32_t *state,
                            const void *weights, const int16_t *patch)
{
    DL_ROLLED
    for (int taps = 1; taps < f->taps; taps++) {
        const int count = taps * f->inputs, skip = 4 * (dl_depth(f) - count);
        int32_t *const sums = dl_edge_sums(f, e, state, taps, 0);
        e->keep(patch, (const int8_t *)weights + skip, (intptr_t)f->channels, sums,
                sums + f->outputs, 0, NULL, patch + count, dl_lead(count, 6), skip);
    }
    state[0] = (int32_t)dl_ahead((uint32_t)state[0], 1, e->dilation);
}
#endif
