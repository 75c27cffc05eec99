/* The inputs of one position, gathered into a patch in the order [tap][pixel][channel].
 *
 * For the DSP routines an entry is an int16, the byte less its zero point, and whole words of a
 * tap are widened in the order 0, 2, 1, 3. For the others it is a uint8, the byte plus 128. */
#pragma once
#include "filter.h"

DL_INLINE int dl_round_up(int count)
{
    return (count + 3) & ~3;
}

DL_INLINE int dl_lift(const dl_filter *f)
{
    return dl_is_dsp(f) ? -f->input_zero : 128;
}

/* Entries for one tap, and for all of them. */
DL_INLINE int dl_tap_size(const dl_filter *f)
{
    return f->across.kernel * (f->inputs / f->groups);
}

DL_INLINE int dl_depth(const dl_filter *f)
{
    return f->taps * dl_tap_size(f);
}

/* The address of entry `i`. */
DL_INLINE uint8_t *dl_entry(const dl_filter *f, const void *patch, int i)
{
    if (f->pitch)
        return (uint8_t *)patch + 4 * f->pitch * (i / 2) + 2 * (i % 2);
    return (uint8_t *)patch + i * (1 + dl_is_dsp(f));
}

DL_INLINE void dl_set_entry(const dl_filter *f, void *patch, int i, int byte)
{
    if (dl_is_dsp(f))
        *(int16_t *)(void *)dl_entry(f, patch, i) = (int16_t)(byte + dl_lift(f));
    else
        *dl_entry(f, patch, i) = (uint8_t)(byte + dl_lift(f));
}

#if DL_THUMB
DL_INLINE void dl_widen_word(const dl_filter *f, void *patch, int i, uint32_t word)
{
#if DL_DSP
    if (dl_is_dsp(f)) {
        dl_store(dl_entry(f, patch, i), dl_even_lifted(word, dl_lift(f)));
        dl_store(dl_entry(f, patch, i + 2), dl_odd_lifted(word, dl_lift(f)));
        return;
    }
#endif
    dl_store(dl_entry(f, patch, i), word ^ 0x80808080u);
}
#endif

DL_INLINE void dl_widen(const dl_filter *f, void *patch, const int8_t *bytes, int count)
{
    int i = 0;
#if DL_WORDS
    DL_UNROLL
    for (; i < count / 16 * 16; i += 16) {
        uint32_t a = dl_load(bytes + i), b = dl_load(bytes + i + 4);
        uint32_t c = dl_load(bytes + i + 8), d = dl_load(bytes + i + 12);
        DL_TOGETHER(a, b, c, d);
        dl_widen_word(f, patch, i, a);
        dl_widen_word(f, patch, i + 4, b);
        dl_widen_word(f, patch, i + 8, c);
        dl_widen_word(f, patch, i + 12, d);
    }
    if (count & 8) {
        const uint32_t a = dl_load(bytes + i), b = dl_load(bytes + i + 4);
        dl_widen_word(f, patch, i, a);
        dl_widen_word(f, patch, i + 4, b);
        i += 8;
    }
    if (count & 4) {
        dl_widen_word(f, patch, i, dl_load(bytes + i));
        i += 4;
    }
#if DL_DSP
    if (dl_is_dsp(f) && count % 4 == 2) {
        uint16_t two;
        __builtin_memcpy(&two, bytes + i, 2);
        dl_store(dl_entry(f, patch, i), dl_even_lifted(two | (uint32_t)two << 8, dl_lift(f)));
        return;
    }
#endif
#else
#if DL_THUMB
    if (dl_in_words(f->inputs / f->groups)) {
        DL_ROLLED
        for (; i < count / 16 * 16; i += 16) {
            dl_widen_word(f, patch, i, dl_load(bytes + i));
            dl_widen_word(f, patch, i + 4, dl_load(bytes + i + 4));
            dl_widen_word(f, patch, i + 8, dl_load(bytes + i + 8));
            dl_widen_word(f, patch, i + 12, dl_load(bytes + i + 12));
        }
        if (count & 12)
            dl_widen_word(f, patch, i, dl_load(bytes + i));
        if (count & 8)
            dl_widen_word(f, patch, i + 4, dl_load(bytes + i + 4));
        if ((count & 12) == 12)
            dl_widen_word(f, patch, i + 8, dl_load(bytes + i + 8));
        return;
    }
#endif
    if (count >= 8) {
        uint8_t *to = (uint8_t *)patch;
        const int8_t *from = bytes;
        i = count / 4 * 4;
        DL_ROLLED
        do {
            to[0] = (uint8_t)(from[0] + 128), to[1] = (uint8_t)(from[1] + 128);
            to[2] = (uint8_t)(from[2] + 128), to[3] = (uint8_t)(from[3] + 128);
            to += 4, from += 4;
        } while (from != bytes + i);
    }
#endif
    DL_WHOLE
    for (; i < count; i++)
        dl_set_entry(f, patch, i, bytes[i]);
}

/* Some consecutive taps. */
typedef struct {
    int first, end;
} dl_span;

/* The taps worth multiplying, for columns whose first taps are `early` to `late` of `columns`.
 * Padding is left out if its entries are 0, as far as whole steps of four entries allow. */
DL_INLINE dl_span dl_real_taps(const dl_filter *f, int early, int late, unsigned dilation,
                               int columns)
{
    const int size = dl_tap_size(f), unit = size % 4 == 0 ? 1 : size % 2 == 0 ? 2 : 4;
    const int reach = (f->taps - 1) * (int)dilation;
    dl_span span = {0, f->taps};
    if (dl_lift(f) != -f->input_zero)
        return span;
    if (late < 0 && late + reach >= 0)
        span.first = (int)((dilation - 1 - (unsigned)late) / dilation) & -unit;
    if (early + reach >= columns && early < columns) {
        const int end = ((int)((unsigned)(columns - 1 - early) / dilation) + unit) & -unit;
        span.end = unit == 1 || end < f->taps ? end : f->taps;
    }
    if (dilation > 1 && span.first >= span.end) /* the taps skip over the whole source */
        span.first = 0;
    return span;
}

/* The entry for byte `i` of a tap. */
DL_INLINE int dl_order(const dl_filter *f, int i)
{
    const int in_a_word = dl_is_dsp(f) && i < dl_tap_size(f) / 4 * 4;
    return in_a_word ? (i & ~3) | (i & 1) << 1 | (i & 2) >> 1 : i;
}

/* Whether the pixels that position `x` reads of one tap lie in a row. */
DL_INLINE int dl_in_a_row(const dl_filter *f, int x)
{
    const dl_across *a = &f->across;
    const int start = x * a->stride - a->pad;
    const int adjoin = a->kernel == 1 || (a->dilation == 1 && f->groups == 1);
    return adjoin && (dl_never_outside(a) || (start >= 0 && start + a->kernel <= a->width));
}

/* One tap's entries for position `x`. */
DL_INLINE void dl_gather_tap(const dl_filter *f, const int8_t *tap, int x, int in_a_row,
                             void *entries)
{
    const dl_across *a = &f->across;
    const int channels = f->inputs / f->groups;
    if (in_a_row) {
        dl_widen(f, entries, tap + (x * a->stride - a->pad) * f->inputs, dl_tap_size(f));
        return;
    }
    DL_UNROLL
    for (int j = 0; j < a->kernel; j++) {
        const int at = dl_position(a, x, j), padding = dl_is_padding(a, at);
        if (channels % 4 == 0 || a->kernel == 1) {
            if (!padding)
                dl_widen(f, dl_entry(f, entries, j * channels), tap + at * f->inputs, channels);
            else if (dl_is_dsp(f))
                dl_fill(dl_entry(f, entries, j * channels), 0, 2 * channels);
            if (!padding || dl_is_dsp(f))
                continue;
        }
        for (int c = 0; c < channels; c++) {
            const int byte = padding ? f->input_zero : tap[at * f->inputs + c];
            dl_set_entry(f, entries, dl_order(f, j * channels + c), byte);
        }
    }
}

DL_INLINE void dl_gather_taps(const dl_filter *f, const int8_t *const *taps, dl_span span, int x,
                              int in_a_row, int group, uint8_t *patch)
{
    const int size = dl_tap_size(f), channel = group * (f->inputs / f->groups);
    const int8_t *const *tap = taps + span.first, *const *const end = taps + span.end;
    patch = dl_entry(f, patch, span.first * size);
    DL_ROLLED
    do {
        dl_gather_tap(f, *tap + channel, x, in_a_row, patch);
        patch = dl_entry(f, patch, size);
    } while (++tap != end);
}

/* The patch of position `x`, for one group of the channels. Where taps are small, the two
 * positions at either end have code of their own, which knows where its padding is. */
DL_INLINE void dl_gather(const dl_filter *f, const int8_t *const *taps, dl_span span, int x,
                         int group, uint8_t *patch)
{
    const int width = f->across.out_width;
    const int only_ends = dl_tap_size(f) <= 16 && f->groups == 1 && f->across.dilation == 1 &&
                          (width <= 4 || (dl_in_a_row(f, 2) && dl_in_a_row(f, width - 3)));
#define DL_AT_THE_END(end, exists)                                 \
    if (only_ends && (exists) && !dl_in_a_row(f, end) && x == (end)) { \
        dl_gather_taps(f, taps, span, end, 0, group, patch);       \
        return;                                                    \
    }
    DL_AT_THE_END(0, 1)
    DL_AT_THE_END(1, width > 1)
    DL_AT_THE_END(width - 2, width > 3)
    DL_AT_THE_END(width - 1, width > 2)
    if (only_ends || dl_in_a_row(f, x))
        dl_gather_taps(f, taps, span, x, 1, group, patch);
    else
        dl_gather_taps(f, taps, span, x, 0, group, patch);
}
