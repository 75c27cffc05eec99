/* Max pooling, average pooling and the mean: columns go into totals, one per channel.
 * Totals are int8 for a max, int16 for a sum of up to 256 bytes, and otherwise int32. */
#pragma once
#include "requantise.h"

typedef struct {
    enum { DL_MAX, DL_AVERAGE, DL_SUM } kind;
    int taps, channels, total_bytes;
    int gaps; /* whether a tap can be null, which is padding that a pool leaves out */
    dl_across across;
    int32_t input_zero;
    dl_factor factor;
    dl_range range;
} dl_pool;

/* The channels that are handled four at a time. Their int16 totals lie in the order 0, 2, 1, 3. */
DL_INLINE int dl_packed_channels(const dl_pool *p)
{
    const int can = p->kind == DL_MAX ? dl_in_words(p->channels) : DL_DSP && p->total_bytes < 4;
    return can ? p->channels / 4 * 4 : 0;
}

DL_INLINE void dl_pool_clear(const dl_pool *p, void *totals)
{
    dl_fill(totals, p->kind == DL_MAX ? -128 : 0, p->channels * p->total_bytes);
}

DL_INLINE void dl_pool_merge(const dl_pool *p, void *totals, const void *others)
{
    int c = 0;
#if DL_DSP
    DL_UNROLL
    for (; c < dl_packed_channels(p); c += 2) {
        uint32_t sums = dl_load((int16_t *)totals + c), more = dl_load((const int16_t *)others + c);
        __asm__("sadd16 %0, %0, %1" : "+r"(sums) : "r"(more) : "cc");
        dl_store((int16_t *)totals + c, sums);
    }
#endif
    for (; c < p->channels; c++) {
        if (p->total_bytes == 2)
            ((int16_t *)totals)[c] += ((const int16_t *)others)[c];
        else
            ((int32_t *)totals)[c] += ((const int32_t *)others)[c];
    }
}

#if DL_THUMB
/* Four channels' totals: the largest bytes in the first word, or the even and the odd sums. */
DL_INLINE void dl_take_word(const dl_pool *p, uint32_t *even, uint32_t *odd, uint32_t x, int sign)
{
    (void)odd, (void)sign;
    if (p->kind == DL_MAX) {
        *even = dl_larger_bytes(*even, x);
        return;
    }
#if DL_DSP
    if (sign > 0) {
        __asm__("sxtab16 %0, %1, %2" : "=r"(*even) : "r"(*even), "r"(x));
        __asm__("sxtab16 %0, %1, %2, ror #8" : "=r"(*odd) : "r"(*odd), "r"(x));
    } else {
        __asm__("ssub16 %0, %1, %2" : "=r"(*even) : "r"(*even), "r"(dl_even_bytes(x)) : "cc");
        __asm__("ssub16 %0, %1, %2" : "=r"(*odd) : "r"(*odd), "r"(dl_odd_bytes(x)) : "cc");
    }
#endif
}
#endif

DL_INLINE int32_t dl_take_byte(const dl_pool *p, int32_t total, int32_t x, int sign)
{
    return p->kind != DL_MAX ? total + sign * x : x > total ? x : total;
}

/* Takes a column in (sign 1), or out of a sum again (sign -1). Columns of one position can be
 * taken two at a time. */
DL_INLINE void dl_pool_take(const dl_pool *p, void *totals, int columns, const int8_t *column,
                            const int8_t *other, int sign)
{
    const int size = p->total_bytes, width = p->across.width;
    int c = 0;
    if (p->channels > 16) { /* so that every word is at a small offset from one address */
        DL_OPAQUE(totals);
    }
#if DL_THUMB
    DL_UNROLL
    for (; c < dl_packed_channels(p); c += 4) {
        int8_t *const at = (int8_t *)totals + c * size;
        uint32_t first = dl_load(column + c), second = columns > 1 ? dl_load(other + c) : 0;
        uint32_t even = dl_load(at), odd = size == 2 ? dl_load(at + 4) : 0;
        if (columns > 1 && size == 2) {
            DL_TOGETHER(first, second, even, odd);
        }
        dl_take_word(p, &even, &odd, first, sign);
        if (columns > 1)
            dl_take_word(p, &even, &odd, second, sign);
        DL_UNROLL
        for (int x = 1; x < width; x++)
            dl_take_word(p, &even, &odd, dl_load(column + x * p->channels + c), sign);
        dl_store(at, even);
        if (size == 2)
            dl_store(at + 4, odd);
    }
#endif
    for (; c < p->channels; c++) {
        int32_t total = size == 1   ? ((int8_t *)totals)[c]
                        : size == 2 ? ((int16_t *)totals)[c]
                                    : ((int32_t *)totals)[c];
        for (int x = 0; x < width; x++)
            total = dl_take_byte(p, total, column[x * p->channels + c], sign);
        if (columns > 1)
            total = dl_take_byte(p, total, other[c], sign);
        if (size == 1)
            ((int8_t *)totals)[c] = (int8_t)total;
        else if (size == 2)
            ((int16_t *)totals)[c] = (int16_t)total;
        else
            ((int32_t *)totals)[c] = total;
    }
}

/* Just over 2^23 / count. A column from before a stream began may have no taps. */
DL_INLINE int32_t dl_inverse(int count)
{
    return (int32_t)((1u << 23) / (unsigned)(count + !count)) + 1;
}

DL_INLINE int8_t dl_pool_output(const dl_pool *p, int32_t total, int count)
{
    if (p->kind == DL_SUM)
        return (int8_t)dl_requantise(total - count * p->input_zero, p->factor, p->range);
    if (p->kind == DL_AVERAGE && p->taps * p->across.kernel < 128) {
        /* The inverse is rounded up, so that halves go away from zero. */
        total = (total * dl_inverse(count) + (1 << 22)) >> 23;
    } else if (p->kind == DL_AVERAGE && count) {
        total = (total + (total > 0 ? count / 2 : -(count / 2))) / count;
    }
    if (p->range.low == INT8_MIN && p->range.high == INT8_MAX)
        return (int8_t)total;
    return (int8_t)dl_clamp(total, p->range.low, p->range.high);
}

#if DL_DSP
/* Channels 0 and 2, or 1 and 3, from one word of sums. */
DL_INLINE void dl_two_outputs(const dl_pool *p, uint32_t sums, int count, int8_t *out)
{
    if (p->kind == DL_SUM) { /* one instruction takes out a half and the zero points */
        int32_t low, high;
        __asm__("sxtah %0, %1, %2" : "=r"(low) : "r"(-count * p->input_zero), "r"(sums));
        __asm__("sxtah %0, %1, %2, ror #16" : "=r"(high) : "r"(-count * p->input_zero), "r"(sums));
        out[0] = (int8_t)dl_requantise(low, p->factor, p->range);
        out[2] = (int8_t)dl_requantise(high, p->factor, p->range);
    } else {
        out[0] = dl_pool_output(p, (int16_t)sums, count);
        out[2] = dl_pool_output(p, (int32_t)sums >> 16, count);
    }
}
#endif

#if DL_THUMB
DL_INLINE void dl_four_outputs(const dl_pool *p, uint32_t even, uint32_t odd, int count,
                               int8_t *out)
{
    (void)odd, (void)count;
    if (p->kind == DL_MAX) {
        dl_store(out, even);
        dl_clamp_all(out, 4, p->range);
        return;
    }
#if DL_DSP
    dl_two_outputs(p, even, count, out);
    dl_two_outputs(p, odd, count, out + 1);
#endif
}
#endif

DL_INLINE void dl_pool_finish(const dl_pool *p, const void *totals, int count, int8_t *out)
{
    const int size = p->total_bytes;
    int c = 0;
#if DL_THUMB
    DL_TWICE
    for (; c < dl_packed_channels(p); c += 4) {
        const int8_t *const at = (const int8_t *)totals + c * size;
        dl_four_outputs(p, dl_load(at), size == 2 ? dl_load(at + 4) : 0, count, out + c);
    }
#endif
    for (; c < p->channels; c++) {
        const int32_t total = size == 1   ? ((const int8_t *)totals)[c]
                              : size == 2 ? ((const int16_t *)totals)[c]
                                          : ((const int32_t *)totals)[c];
        out[c] = dl_pool_output(p, total, count);
    }
}

/* Tap j of column t at position x, or null in the padding. */
DL_INLINE const int8_t *dl_pixel(const dl_pool *p, const int8_t *const *taps, int x, int t, int j)
{
    const int at = dl_position(&p->across, x, j);
    const int is_padding = dl_is_padding(&p->across, at) || (p->gaps && !taps[t]);
    return is_padding ? NULL : taps[t] + at * p->channels;
}

#if DL_THUMB
/* Up to four `words` of channels at position x, from channel c on. */
DL_INLINE void dl_pool_words(const dl_pool *p, const int8_t *const *taps, int x, int c, int words,
                             int count, int8_t *out)
{
    const int padded = p->gaps || !dl_never_outside(&p->across);
    const uint32_t least = p->kind == DL_MAX ? 0x80808080u : 0;
    uint32_t even[4] = {least, least, least, least}, odd[4] = {0, 0, 0, 0};
    DL_WHOLE
    for (int t = 0; t < p->taps; t++) {
        DL_WHOLE
        for (int j = 0; j < p->across.kernel; j++) {
            const int8_t *const pixel = dl_pixel(p, taps, x, t, j);
            if (padded && !pixel)
                continue;
            uint32_t in[4] = {0, 0, 0, 0};
            DL_WHOLE
            for (int k = 0; k < words; k++)
                in[k] = dl_load(pixel + c + 4 * k);
            if (words == 4) {
                DL_TOGETHER(in[0], in[1], in[2], in[3]);
            }
            DL_WHOLE
            for (int k = 0; k < words; k++) {
                if (p->kind == DL_MAX && !padded && t + j == 0)
                    even[k] = in[k];
                else
                    dl_take_word(p, &even[k], &odd[k], in[k], 1);
            }
        }
    }
    DL_WHOLE
    for (int k = 0; k < words; k++)
        dl_four_outputs(p, even[k], odd[k], count, out + c + 4 * k);
}
#endif

/* One output column, with its totals in registers. */
DL_INLINE void dl_pool_column(const dl_pool *p, const int8_t *const *taps, int8_t *out)
{
    const int kernel = p->across.kernel, padded = p->gaps || !dl_never_outside(&p->across);
    DL_ROLLED
    for (int x = 0; x < p->across.out_width; x++, out += p->channels) {
        int count = p->taps * kernel, c = 0;
        for (int t = 0; padded && p->kind != DL_MAX && t < p->taps; t++) {
            for (int j = 0; j < kernel; j++)
                count -= !dl_pixel(p, taps, x, t, j);
        }
#if DL_THUMB
        const int words = dl_packed_channels(p) / 4;
        const int round = DL_THUMB == 1 ? 1 : p->taps * kernel <= 3 && words % 4 == 0 ? 4 : 2;
        const int rolled = words / round > 2 ? words / round * round : 0;
        DL_ROLLED
        for (; c < 4 * rolled; c += 4 * round)
            dl_pool_words(p, taps, x, c, round, count, out);
        DL_WHOLE
        for (int k = rolled; k + round <= words; k += round)
            dl_pool_words(p, taps, x, 4 * k, round, count, out);
        if (words % round)
            dl_pool_words(p, taps, x, 4 * words - 4, 1, count, out);
        c = 4 * words;
#endif
        for (; c < p->channels; c++) {
            int32_t total = p->kind == DL_MAX ? -128 : 0;
            for (int t = 0; t < p->taps; t++) {
                for (int j = 0; j < kernel; j++) {
                    const int8_t *const pixel = dl_pixel(p, taps, x, t, j);
                    total = !padded || pixel ? dl_take_byte(p, total, pixel[c], 1) : total;
                }
            }
            out[c] = dl_pool_output(p, total, count);
        }
    }
}
