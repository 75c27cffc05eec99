/* A convolution whose edges keep the sums of their taps on shared columns. Other paths are conv.h's.
 *
 * A set is the sums of some taps of one column, for every channel. Columns move left by one in each
 * period, and so do the sets, which all lie in one ring. The run of the new shared column turns
 * that ring and brings the sets up to date; an edge then adds only the taps that they lack.
 * It does so in jobs, each of which adds some taps of one column, or of two, to their sums. */
#pragma once
#include "conv.h"

#if DL_DSP
typedef struct {
    int32_t *state; /* the ring's first slot, and then the sets */
    uint32_t sets;
} dl_edge;

/* A layer has many jobs, which share this function. */
#define DL_EDGE_WIDEN(name, f)                             \
    DL_CALLED void name(int16_t *patch, const int8_t *tap) \
    {                                                      \
        dl_widen(f, patch, tap, dl_tap_size(f));           \
    }

/* Every other column `at` from `from` to `to`, as far as they belong to the run first..end.
 * GCC takes no pragma on a loop with && in its condition. */
#define DL_EACH_JOB(from, to)                                \
    for (int at = from == to || first < from ? from : first; \
         (first <= to) & (at <= to) & (at < end); at += 2)

DL_INLINE void dl_edge_turn(dl_edge e)
{
    e.state[0] = (int32_t)dl_ahead((uint32_t)e.state[0], 1, e.sets);
}

DL_INLINE void *dl_edge_set(const dl_filter *f, dl_edge e, int set)
{
    return e.state + 1 + f->outputs * (int)dl_ahead((uint32_t)e.state[0], (uint32_t)set, e.sets);
}

/* Adds taps first..end of one or two `columns` to sets. The sums are `kept` as sets, or else
 * become the columns. */
DL_INLINE void dl_edge_job(const dl_filter *f, dl_routine *routine, const void *weights,
                           const int16_t *patch, int first, int end, int columns, int kept,
                           const void *set, const void *second_set, int8_t *out, int8_t *second_out)
{
    const int start = first * f->inputs, count = end * f->inputs - start;
    const int8_t *const own = (const int8_t *)weights + 4 * start;
    const int zero = f->range.zero_point, skip = 4 * (dl_depth(f) - count);
    int8_t *const out_end = out + f->outputs * (kept ? 4 : 1);
    patch += start;
    if (columns == 1)
        routine(patch, own, (intptr_t)f->channels, out, out_end, zero, set, patch + count,
                dl_lead(count, 8), skip);
    else
        routine(patch, own, (intptr_t)f->channels, out, out_end, zero, second_out, patch + count,
                dl_lead(count, kept ? 8 : 7), skip, set, second_set);
    if (!kept)
        dl_clamp_all(out, f->outputs, f->range);
    if (!kept && columns == 2)
        dl_clamp_all(second_out, f->outputs, f->range);
}
#else
#define DL_EDGE_WIDEN(name, f)
#endif
