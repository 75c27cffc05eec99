/* A convolution of two neighbouring columns from one patch. Other paths are conv.h's. */
#pragma once
#include "conv.h"

#if DL_DSP
/* Runs a routine whose loop has `steps` on channels first..end, without the last `unused` taps.
 * Its steps start `place` columns into the patch. */
DL_INLINE void dl_slide_channels(const dl_filter *f, dl_routine *routine, int steps,
                                 const void *ram, const int16_t *patch, int first, int end,
                                 int unused, int place, int8_t *out, void *second_out)
{
    const int pairs = f->inputs / 2, lead = (steps - pairs % steps) % steps;
    const uintptr_t behind = (uintptr_t)patch - 4 + 4 * (uintptr_t)(place - unused);
    const uintptr_t own =
        (uintptr_t)dl_weights(f, ram, first) + (unsigned)(first * dl_depth(f) - 8 * unused);
    const intptr_t channels = (intptr_t)dl_channels(f, ram, first) + 12 * first;
    if (f->straight) {
        routine((const void *)behind, (const void *)own, channels, out + first, out + end,
                f->range.zero_point, second_out);
        return;
    }
    routine((const void *)behind, (const void *)own, channels, out + first, out + end,
            f->range.zero_point, second_out, behind + 4 * (unsigned)(pairs * f->pitch), lead);
}

/* The first tap to widen for a pair whose taps start at `place` in the patch. A patch that is long
 * enough for four columns has most taps of the second pair already. */
DL_INLINE int dl_first_new(const dl_filter *f, dl_span taps, int place)
{
    return place == 2 ? f->taps - 1 : f->pitch > f->taps + 1 && taps.first > 2 ? 2 : taps.first;
}

/* Where a column lies in the patch. Clang would otherwise keep a counter for each of its words. */
DL_INLINE int16_t *dl_slide_column(int16_t *patch, int column)
{
    patch += 2 * column;
    if (!DL_KNOWN(column)) {
        DL_OPAQUE(patch);
    }
    return patch;
}

/* A lone column takes the second's place, whose outputs are written last. The two columns at
 * an end of the window may need fewer `taps`, and have a routine of their own. */
DL_INLINE void dl_slide(const dl_filter *f, const void *ram, const int16_t *patch, int steps,
                        int place, dl_span taps, int8_t *out, int8_t *second_out)
{
    dl_routine *const routine = taps.end - taps.first < f->taps ? f->fewer : f->pair;
    const int split = dl_split(f, 0, f->outputs), unused = f->taps - taps.end;
    place -= f->pitch - f->taps - 1;
    if (split)
        dl_slide_channels(f, routine, steps, ram, patch, 0, split, unused, place, out, second_out);
    dl_slide_channels(f, routine, steps, ram, patch, split, f->outputs, unused, place, out,
                      second_out + split);
    dl_clamp_all(out, f->outputs, f->range);
    dl_clamp_all(second_out, f->outputs, f->range);
}
#endif
