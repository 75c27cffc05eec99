/* A layer with weights, as the convolution, dense and depthwise kernels see it. */
#pragma once
#include "requantise.h"

/* The bias has the input's zero point folded in. For a kernel that requantises in assembly,
 * the bias is doubled, and the shift is given as the factor -2^(32 + shift). */
typedef struct {
    int32_t bias;
    dl_factor factor;
} dl_channel;

/* The kernels of dot.S and depthwise.S. The last argument is described there. */
typedef void dl_kernel(const void *input, const void *weights, const dl_channel *channels,
                       void *out, int depth, int groups, int zero_point, intptr_t extra);

typedef struct {
    int taps, inputs, outputs; /* columns read; channels at one position, in and out */
    dl_across across;
    dl_range range;
    const void *padding; /* one position's worth of the input's zero point */
    const void *weights; /* one byte each, in the order of the kernel that reads them */
    const dl_channel *channels;
    dl_kernel *full, *rest, *pair; /* for whole groups of channels, the others, two positions */
    int pair_spacing;
} dl_filter;

/* Tap `j` of position `x` within a column. */
DL_INLINE const int8_t *dl_pixel(const dl_filter *f, const int8_t *column, int x, int j)
{
    const int at = dl_position(&f->across, x, j);
    return f->padding && at < 0 ? (const int8_t *)f->padding : column + at * f->inputs;
}

DL_INLINE int dl_depth(const dl_filter *f)
{
    return f->taps * f->across.kernel * f->inputs;
}

DL_INLINE int dl_is_tuned(const dl_filter *f)
{
    return DL_DSP && (f->full || f->rest);
}

DL_INLINE int8_t dl_output(const dl_filter *f, int channel, int32_t sum)
{
    const dl_channel *c = &f->channels[channel];
    return dl_to_byte(dl_scale(sum + c->bias, c->factor), f->range);
}
