/* A layer with weights, as the convolution, dense and depthwise kernels see it. */
#pragma once
#include "requantise.h"

/* What an output channel needs besides its weights. The DSP routines have tables of their own. */
typedef struct {
    int32_t bias;
    dl_factor factor;
} dl_channel;

/* The routines of the DSP path. Their files describe the further arguments. */
typedef void dl_routine(const void *input, const void *weights, intptr_t channels, void *out, ...);

/* The routines of dot_m3.S and of dot_m0.S. */
typedef void dl_four(const uint8_t *patch, int count, const uint8_t *weights, uint32_t *sums);
typedef uint32_t dl_rows(const uint8_t *patch, const uint8_t *weights, const dl_channel *channels,
                         void *out, void *out_end, int count, int skip);

typedef struct {
    int taps, inputs, outputs; /* columns read; channels at one position, in and out */
    int groups;                /* parts of the channels that do not mix */
    dl_across across;
    dl_range range;
    int input_zero;
    int amplifies;       /* whether a shift is 0 or more, or a sum can reach 2^30 */
    const void *padding; /* for a depthwise layer: one position's worth of the input's zero */
    const void *weights; /* one byte each, in the order of the routine that reads them */
    const void *channels;
    int weight_bytes, channel_bytes; /* of one group */
    dl_four *four;
    dl_rows *rows;
    dl_routine *full, *rest, *pair; /* for `lanes` channels, those left over, and two positions */
    dl_routine *fewer;              /* slide.S without the taps in the padding */
    int lanes, offset, pair_spacing;
    int round;    /* steps in a round of dot.S's loops */
    int in_ram;   /* the first channels, whose constants have a copy in the state */
    int straight; /* whether `pair`, or else the others, are made for this very depth */
    int pitch; /* for slide.S: words from two entries of a tap to the next two */
} dl_filter;

DL_INLINE int dl_is_dsp(const dl_filter *f)
{
    return DL_DSP && f->lanes;
}

/* That copy, at `ram`, is the start of `channels` and then the start of `weights`. So a channel
 * has the same place in the copy as in the table, and these give the one that holds it. */
DL_INLINE int dl_is_in_ram(const dl_filter *f, int channel)
{
    return f->in_ram && (f->in_ram >= f->outputs || channel < f->in_ram);
}

DL_INLINE const int8_t *dl_channels(const dl_filter *f, const void *ram, int channel)
{
    return (const int8_t *)(dl_is_in_ram(f, channel) ? ram : f->channels);
}

DL_INLINE const int8_t *dl_weights(const dl_filter *f, const void *ram, int channel)
{
    return dl_is_in_ram(f, channel) ? (const int8_t *)ram + sizeof(dl_channel) * (size_t)f->in_ram
                                    : (const int8_t *)f->weights;
}

/* Of channels first..end, where those in flash begin if others come before them. Else `first`. */
DL_INLINE int dl_split(const dl_filter *f, int first, int end)
{
    return dl_is_in_ram(f, first) && !dl_is_in_ram(f, end - 1) ? f->in_ram : first;
}

/* Sums wrap like unsigned numbers until the bias is in. */
DL_INLINE int32_t dl_output(const dl_filter *f, const dl_channel *c, uint32_t sum)
{
    const dl_range r = f->range;
    const int32_t x = (int32_t)(sum + (uint32_t)c->bias);
    if (f->amplifies)
        return dl_clamp(dl_scale(x, c->factor) + r.zero_point, r.low, r.high);
    int32_t scaled = dl_small_product(x, c->factor.multiplier);
    if (r.low < r.zero_point) /* halves go away from zero */
        scaled += scaled >> 31;
    scaled = (scaled >> ~c->factor.shift) + 2 * r.zero_point + 1;
    return dl_clamp(scaled >> 1, r.low, r.high);
}
