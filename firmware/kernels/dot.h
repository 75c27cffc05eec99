/* Dot products in portable C: the counterpart of dot.S.
 *
 * A weight w is stored as the unsigned byte w + 128, which an M0 loads in one instruction.
 * Every sum is then too large by the patch's excess, and may wrap until that is taken off.
 * Channels come in groups of four, as [input][channel]; those left over have a row each. */
#pragma once
#include "filter.h"

DL_INLINE uint32_t dl_excess(const int16_t *patch, int count)
{
    uint32_t sum = 0;
    DL_UNROLL
    for (int i = 0; i < count; i++)
        sum += (uint32_t)patch[i];
    return 128 * sum;
}

DL_INLINE void dl_mac_four(uint32_t *sums, int16_t x, const uint8_t *w)
{
    sums[0] += (uint32_t)x * w[0];
    sums[1] += (uint32_t)x * w[1];
    sums[2] += (uint32_t)x * w[2];
    sums[3] += (uint32_t)x * w[3];
#if defined(__GNUC__) && defined(__thumb__) /* so that later loads are not hoisted and spilled */
    __asm__ volatile("" : "+r"(sums[0]), "+r"(sums[1]), "+r"(sums[2]), "+r"(sums[3]));
#endif
}

DL_CALLED void dl_dot_four(const int16_t *x, const int16_t *end, const uint8_t *w, uint32_t *out)
{
    uint32_t sums[4] = {0, 0, 0, 0};
    DL_ROLLED
    for (int odd = (int)(end - x) & 3; odd; odd--, w += 4)
        dl_mac_four(sums, *x++, w);
    DL_ROLLED
    for (; x != end; x += 4, w += 16) {
        dl_mac_four(sums, x[0], w);
        dl_mac_four(sums, x[1], w + 4);
        dl_mac_four(sums, x[2], w + 8);
        dl_mac_four(sums, x[3], w + 12);
    }
    out[0] = sums[0], out[1] = sums[1], out[2] = sums[2], out[3] = sums[3];
}

/* The sums of `count` inputs from `start` on, for the next one or four channels: says which. */
DL_INLINE int dl_dot(const dl_filter *f, int channel, const int16_t *patch, int start, int count,
                     uint32_t *sums)
{
    const uint8_t *const w = (const uint8_t *)f->weights + channel * dl_depth(f);
    if (f->outputs % 4 == 0 || channel + 4 <= f->outputs) {
        dl_dot_four(patch, patch + count, w + 4 * start, sums);
        return 4;
    }
    uint32_t sum = 0;
    DL_ROLLED
    for (int i = 0; i < count; i++)
        sum += (uint32_t)patch[i] * w[start + i];
    sums[0] = sum;
    return 1;
}
