/* A convolution that works one column ahead, so that a weight serves two columns even at stride 1.
 * The two halves of the channels take turns, which keeps every push equally long. */
#pragma once
#include "slide.h"

#if DL_DSP
/* `state` is the first channel of the half whose turn it is, and then the other half's sums. */
DL_INLINE void dl_ahead_column(const dl_filter *f, const void *ram, const int16_t *patch,
                               int steps, int resume_steps, int32_t *state, int8_t *out)
{
    const int half = f->outputs / 2, own = (int)state[0], other = half - own;
    state[0] = other;
    dl_slide_channels(f, f->rest, resume_steps, ram, patch, other, other + half, 0, 0, out, state + 1);
    dl_slide_channels(f, f->full, steps, ram, patch, own, own + half, 0, 0, out, state + 1);
    dl_clamp_all(out, f->outputs, f->range);
}
#endif
