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

/* Steps in a round. Only a routine that both pairs and requantises has no room for one more. */
DL_INLINE int dl_edge_round(const dl_filter *f, int columns, int kept)
{
    return f->round + (columns == 1 || kept);
}

/* Channels from..to of a job, for `count` entries of the patch from `start`. */
DL_INLINE void dl_edge_part(const dl_filter *f, dl_routine *routine, const void *ram, int from,
                            int to, const int16_t *patch, int start, int count, int columns,
                            int kept, const int32_t *set, const int32_t *second_set, int8_t *out,
                            int8_t *second_out)
{
    const int8_t *const weights = dl_weights(f, ram, from) + from * dl_depth(f) + 4 * start;
    const intptr_t channels = (intptr_t)dl_channels(f, ram, from) + 12 * from;
    const int zero = f->range.zero_point, skip = 4 * (dl_depth(f) - count), bytes = kept ? 4 : 1;
    const int lead = dl_lead(count, (unsigned)dl_edge_round(f, columns, kept));
    patch += start;
    if (columns == 1)
        routine(patch, weights, channels, out + from * bytes, out + to * bytes, zero, set + from,
                patch + count, lead, skip);
    else
        routine(patch, weights, channels, out + from * bytes, out + to * bytes, zero,
                second_out + from * bytes, patch + count, lead, skip, set + from, second_set + from);
}

/* Adds taps first..end of one or two `columns` to sets. The sums are `kept` as sets, or else
 * become the columns. */
DL_INLINE void dl_edge_job(const dl_filter *f, dl_routine *routine, const void *ram,
                           const int16_t *patch, int first, int end, int columns, int kept,
                           const void *set, const void *second_set, int8_t *out, int8_t *second_out)
{
    const int start = first * f->inputs, count = end * f->inputs - start;
    const int split = dl_split(f, 0, f->outputs);
    if (split)
        dl_edge_part(f, routine, ram, 0, split, patch, start, count, columns, kept, set,
                     second_set, out, second_out);
    dl_edge_part(f, routine, ram, split, f->outputs, patch, start, count, columns, kept, set,
                 second_set, out, second_out);
    if (!kept)
        dl_clamp_all(out, f->outputs, f->range);
    if (!kept && columns == 2)
        dl_clamp_all(second_out, f->outputs, f->range);
}
#else
#define DL_EDGE_WIDEN(name, f)
#endif
