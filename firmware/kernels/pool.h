/* Max pooling, average pooling and the mean: columns go into totals, one per channel.
 * Totals are int8 for a max, int16 for a sum of up to 256 bytes, and otherwise int32. */
#pragma once
#include "requantise.h"

typedef struct {
    enum { DL_MAX, DL_AVERAGE, DL_SUM } kind;
    int taps, channels, total_bytes;
    dl_across across;
    int32_t input_zero;
    dl_factor factor;
    dl_range range;
} dl_pool;

/* The channels that are handled four at a time. Their int16 totals lie in the order 0, 2, 1, 3. */
DL_INLINE int dl_packed_channels(const dl_pool *p)
{
    return DL_DSP && p->total_bytes < 4 ? p->channels / 4 * 4 : 0;
}

DL_INLINE void dl_pool_clear(const dl_pool *p, void *totals)
{
    dl_fill(totals, p->kind == DL_MAX ? -128 : 0, p->channels * p->total_bytes);
}

/* Takes one position in (sign 1), or out of a sum again (sign -1). */
DL_INLINE void dl_pool_take(const dl_pool *p, void *totals, const int8_t *in, int sign)
{
    int8_t *const largest = (int8_t *)totals;
    int16_t *const narrow = (int16_t *)totals;
    int c = 0;
#if DL_DSP
    DL_UNROLL
    for (; c < dl_packed_channels(p); c += 4) {
        const uint32_t x = dl_load(in + c);
        if (p->kind == DL_MAX) {
            uint32_t best;
            __asm__("ssub8 %0, %1, %2\n\tsel %0, %1, %2"
                    : "=&r"(best) : "r"(x), "r"(dl_load(largest + c)) : "cc");
            dl_store(largest + c, best);
            continue;
        }
        uint32_t even = dl_load(narrow + c), odd = dl_load(narrow + c + 2);
        if (sign > 0) {
            __asm__("sxtab16 %0, %0, %2\n\tsxtab16 %1, %1, %2, ror #8"
                    : "+&r"(even), "+&r"(odd) : "r"(x));
        } else {
            __asm__("ssub16 %0, %0, %2\n\tssub16 %1, %1, %3"
                    : "+&r"(even), "+&r"(odd) : "r"(dl_even_bytes(x)), "r"(dl_odd_bytes(x)) : "cc");
        }
        dl_store(narrow + c, even);
        dl_store(narrow + c + 2, odd);
    }
#endif
    for (; c < p->channels; c++) {
        if (p->kind == DL_MAX)
            largest[c] = in[c] > largest[c] ? in[c] : largest[c];
        else if (p->total_bytes == 2)
            narrow[c] = (int16_t)(narrow[c] + sign * in[c]);
        else
            ((int32_t *)totals)[c] += sign * in[c];
    }
}

/* The same for every position of a column. */
DL_INLINE void dl_pool_take_column(const dl_pool *p, void *totals, const int8_t *column, int sign)
{
    for (int x = 0; x < p->across.width; x++)
        dl_pool_take(p, totals, column + x * p->channels, sign);
}

DL_INLINE int8_t dl_pool_output(const dl_pool *p, int32_t total, int count)
{
    if (p->kind == DL_AVERAGE) {
        const int32_t half = total > 0 ? count / 2 : -(count / 2);
        return (int8_t)dl_clamp((total + half) / count, p->range.low, p->range.high);
    }
    total -= count * p->input_zero;
    total = p->total_bytes == 2 ? dl_scale_small(total, p->factor) : dl_scale(total, p->factor);
    return dl_to_byte(total, p->range);
}

DL_INLINE void dl_pool_finish(const dl_pool *p, const void *totals, int count, int8_t *out)
{
    const int16_t *const narrow = (const int16_t *)totals;
    int c = 0;
    if (p->kind == DL_MAX) {
        dl_copy(out, (const int8_t *)totals, p->channels);
        dl_clamp_all(out, p->channels, p->range);
        return;
    }
    DL_UNROLL
    for (; c < dl_packed_channels(p); c += 4) {
        const int32_t t0 = narrow[c], t2 = narrow[c + 1], t1 = narrow[c + 2], t3 = narrow[c + 3];
        out[c] = dl_pool_output(p, t0, count);
        out[c + 1] = dl_pool_output(p, t1, count);
        out[c + 2] = dl_pool_output(p, t2, count);
        out[c + 3] = dl_pool_output(p, t3, count);
    }
    for (; c < p->channels; c++) {
        const int32_t total = p->total_bytes == 2 ? narrow[c] : ((const int32_t *)totals)[c];
        out[c] = dl_pool_output(p, total, count);
    }
}

/* One output column. A null tap is padding, which a pool leaves out. */
DL_INLINE void dl_pool_column(const dl_pool *p, const int8_t *const *taps, int8_t *out,
                              void *totals)
{
    for (int x = 0; x < p->across.out_width; x++, out += p->channels) {
        int count = 0;
        dl_pool_clear(p, totals);
        for (int t = 0; t < p->taps; t++) {
            for (int j = 0; taps[t] && j < p->across.kernel; j++) {
                const int at = dl_position(&p->across, x, j);
                if (at >= 0) {
                    dl_pool_take(p, totals, taps[t] + at * p->channels, 1);
                    count++;
                }
            }
        }
        dl_pool_finish(p, totals, count, out);
    }
}
