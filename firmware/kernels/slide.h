/* A convolution of two neighbouring columns from one patch. Other paths are conv.h's. */
#pragma once
#include "conv.h"

#if DL_DSP
/* Runs a routine whose loop has `steps` on channels first..end, without the last `unused` taps. */
DL_INLINE void dl_slide_channels(const dl_filter *f, dl_routine *routine, int steps,
                                 const void *weights, const int16_t *patch, int first, int end,
                                 int unused, int8_t *out, void *second_out)
{
    const int pairs = f->inputs / 2, lead = (steps - pairs % steps) % steps;
    const uintptr_t behind = (uintptr_t)patch - 4 - 4 * (unsigned)unused;
    const uintptr_t own = (uintptr_t)weights + (unsigned)(first * dl_depth(f) - 8 * unused);
    const intptr_t channels = (intptr_t)f->channels + 12 * first;
    if (f->straight) {
        routine((const void *)behind, (const void *)own, channels, out + first, out + end,
                f->range.zero_point, second_out);
        return;
    }
    routine((const void *)behind, (const void *)own, channels, out + first, out + end,
            f->range.zero_point, second_out, behind + 4 * (unsigned)(pairs * f->pitch), lead, 0);
}

/* A lone column takes the second's place, whose outputs are written last. The two columns at
 * an end of the window may need fewer `taps`, and have a routine of their own. */
DL_INLINE void dl_slide(const dl_filter *f, const void *weights, const int16_t *patch, int steps,
                        dl_span taps, int8_t *out, int8_t *second_out)
{
    dl_routine *const routine = taps.end - taps.first < f->taps ? f->fewer : f->pair;
    dl_slide_channels(f, routine, steps, weights, patch, 0, f->outputs, f->taps - taps.end, out,
                      second_out);
    dl_clamp_all(out, f->outputs, f->range);
    dl_clamp_all(second_out, f->outputs, f->range);
}
#endif
