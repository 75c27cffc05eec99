/* Dot products of a patch with rows of weights: the calls of dot.S, and the other paths.
 *
 * Off the DSP path a weight w is the unsigned byte w + 128, so every sum is too large by the
 * patch's excess. Channels come in fours, as [input][channel]; those left over have a row each. */
#pragma once
#include "patch.h"

/* Entries start..start + count of the patch at `entries`, and the group that they are for. */
typedef struct {
    const uint8_t *entries;
    int start, count;
    const void *ram;
    int group;
} dl_product;

DL_CALLED void dl_copy_words(int8_t *to, const int8_t *from, int bytes)
{
#if DL_THUMB
    DL_ROLLED
    for (; bytes >= 64; bytes -= 64, to += 64, from += 64) {
        DL_WHOLE
        for (int i = 0; i < 64; i += 16) {
            uint32_t a = dl_load(from + i), b = dl_load(from + i + 4);
            uint32_t c = dl_load(from + i + 8), d = dl_load(from + i + 12);
            DL_TOGETHER(a, b, c, d);
            dl_store(to + i, a), dl_store(to + i + 4, b);
            dl_store(to + i + 8, c), dl_store(to + i + 12, d);
        }
    }
    DL_ROLLED
    for (; bytes; bytes -= 4, to += 4, from += 4) {
        uint32_t word = dl_load(from);
        __asm__("" : "+r"(word)); /* or compilers call memcpy */
        dl_store(to, word);
    }
#else
    while (bytes--)
        *to++ = *from++;
#endif
}

/* Makes the copy that filter.h describes. Its room allows for the padding of every path. */
DL_INLINE void dl_bring_to_ram(const dl_filter *f, int32_t *ram)
{
    const int entry = sizeof(dl_channel);
    const int channel_room = f->in_ram * entry, weight_room = f->in_ram * dl_round_up(dl_depth(f));
    const int channels = dl_is_dsp(f) ? f->groups * f->channel_bytes : f->outputs * entry;
    const int weights = f->groups * f->weight_bytes;
    dl_copy_words((int8_t *)ram, (const int8_t *)f->channels,
                  channels < channel_room ? channels : channel_room);
    dl_copy_words((int8_t *)ram + channel_room, (const int8_t *)f->weights,
                  weights < weight_room ? weights : weight_room);
}

/* The same in room that layers take turns in, whose first word says whose turn it was. */
DL_INLINE void dl_borrow_ram(const dl_filter *f, int32_t *room, int layer)
{
    if (room[0] != layer) {
        room[0] = layer;
        dl_bring_to_ram(f, room + 1);
    }
}

/* 128 times the sum of a patch. */
DL_CALLED uint32_t dl_excess(const uint8_t *patch, int count)
{
    uint32_t sum = 0;
#if DL_WORDS
    DL_ROLLED
    for (; count >= 16; count -= 16, patch += 16) {
        const uint32_t even = 0x00FF00FF;
        uint32_t a = dl_load(patch), b = dl_load(patch + 4);
        uint32_t c = dl_load(patch + 8), d = dl_load(patch + 12);
        DL_TOGETHER(a, b, c, d);
        const uint32_t halves = (a & even) + (a >> 8 & even) + (b & even) + (b >> 8 & even) +
                                (c & even) + (c >> 8 & even) + (d & even) + (d >> 8 & even);
        sum += (halves + (halves << 16)) >> 16;
    }
#endif
    DL_ROLLED
    for (; count >= 4; count -= 4, patch += 4)
        sum += (uint32_t)(patch[0] + patch[1] + patch[2] + patch[3]);
    DL_ROLLED
    while (count--)
        sum += *patch++;
    return 128 * sum;
}

DL_CALLED uint32_t dl_wide_excess(const int16_t *patch, int count)
{
    uint32_t sum = 0;
#if DL_DSP
    DL_ROLLED
    for (; count >= 8; count -= 8, patch += 8) {
        uint32_t a = dl_load(patch), b = dl_load(patch + 2);
        uint32_t c = dl_load(patch + 4), d = dl_load(patch + 6);
        __asm__("smlad %0, %1, %5, %0\n\tsmlad %0, %2, %5, %0\n\t"
                "smlad %0, %3, %5, %0\n\tsmlad %0, %4, %5, %0"
                : "+&r"(sum) : "r"(a), "r"(b), "r"(c), "r"(d), "r"(0x10001));
    }
#endif
    DL_ROLLED
    while (count--)
        sum += (uint32_t)*patch++;
    return 128 * sum;
}

/* The steps that a loop of `round` steps leaves out at first, for `count` entries. */
DL_INLINE int dl_lead(int count, unsigned round)
{
    const unsigned steps = (unsigned)count / 4;
    return (int)((steps + round - 1) / round * round - steps);
}

/* Runs one of dot.S's routines on channels first..end, in groups of `lanes`, once or `twice`. */
DL_INLINE void dl_dot_part(const dl_filter *f, dl_routine *routine, int twice, dl_product p,
                           int first, int end, int lanes, int out_bytes, int8_t *out,
                           int8_t *second_out)
{
    const int row = dl_round_up(dl_depth(f)), count = dl_round_up(p.count);
    const int lead = dl_lead(count, (unsigned)f->round);
    const int skip = lanes * (row - count);
    const int8_t *const weights =
        dl_weights(f, p.ram, first) + p.group * f->weight_bytes + first * row + lanes * p.start;
    const intptr_t channels =
        (intptr_t)dl_channels(f, p.ram, first) + p.group * f->channel_bytes + 12 * first;
    int8_t *const from = out + first * out_bytes, *const to = out + end * out_bytes;
    const int16_t *const x = (const int16_t *)(const void *)p.entries;
    const int zero = f->range.zero_point;
    if (f->straight && twice) {
        routine(x, weights, channels, from, to, zero, second_out);
    } else if (f->straight && !f->pair) {
        routine(x, weights, channels, from, to, zero);
    } else if (f->offset) {
        const uint32_t other = twice ? dl_wide_excess(x + f->pair_spacing, count) : 0;
        routine(x, weights, channels, from, to, zero, second_out, x + count, lead, skip,
                dl_wide_excess(x, count), other);
    } else {
        routine(x, weights, channels, from, to, zero, second_out, x + count, lead, skip);
    }
}

/* The same for the first `count` channels, wherever their constants are. */
DL_INLINE void dl_dot_dsp(const dl_filter *f, dl_routine *routine, int twice, dl_product p,
                          int count, int out_bytes, int8_t *out, int8_t *second_out)
{
    const int split = dl_split(f, 0, count);
    if (split)
        dl_dot_part(f, routine, twice, p, 0, split, f->lanes, out_bytes, out, second_out);
    dl_dot_part(f, routine, twice, p, split, count, f->lanes, out_bytes, out,
                twice ? second_out + split : NULL);
}

/* The channels that do not fill a group. */
DL_INLINE void dl_dot_rest(const dl_filter *f, dl_product p, int out_bytes, int8_t *out)
{
    const int outputs = f->outputs / f->groups, rest = outputs % f->lanes;
    if (rest)
        dl_dot_part(f, f->rest, 0, p, outputs - rest, outputs, rest + rest / 7, out_bytes, out,
                    NULL);
}

DL_INLINE void dl_dot_all(const dl_filter *f, dl_product p, int out_bytes, int8_t *out)
{
    const int full = f->outputs / f->groups / f->lanes * f->lanes;
    if (full)
        dl_dot_dsp(f, f->full, 0, p, full, out_bytes, out, NULL);
    dl_dot_rest(f, p, out_bytes, out);
}

DL_INLINE void dl_mac_four(uint32_t *sums, uint8_t x, const uint8_t *w)
{
    sums[0] += (uint32_t)x * w[0];
    sums[1] += (uint32_t)x * w[1];
    sums[2] += (uint32_t)x * w[2];
    sums[3] += (uint32_t)x * w[3];
#if defined(__GNUC__) && defined(__thumb__) /* so that later loads are not hoisted and spilled */
    __asm__ volatile("" : "+r"(sums[0]), "+r"(sums[1]), "+r"(sums[2]), "+r"(sums[3]));
#endif
}

DL_CALLED void dl_dot_four(const uint8_t *x, int count, const uint8_t *w, uint32_t *out)
{
    const uint8_t *const end = x + count;
    uint32_t sums[4] = {0, 0, 0, 0};
    DL_ROLLED
    for (int odd = count & 3; odd; odd--, w += 4)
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

DL_CALLED uint32_t dl_dot_one(const uint8_t *x, int count, const uint8_t *w)
{
    uint32_t sum = 0;
    int i = 0;
    DL_ROLLED
    for (; i + 4 <= count; i += 4, x += 4, w += 4)
        sum += (uint32_t)(x[0] * w[0] + x[1] * w[1] + x[2] * w[2] + x[3] * w[3]);
    DL_ROLLED
    for (; i < count; i++)
        sum += (uint32_t)(*x++ * *w++);
    return sum;
}

DL_INLINE const uint8_t *dl_row(const dl_filter *f, dl_product p, int channel)
{
    const uint8_t *const weights = (const uint8_t *)dl_weights(f, p.ram, channel);
    return weights + p.group * f->weight_bytes + channel * dl_depth(f);
}

DL_INLINE const dl_channel *dl_channel_of(const dl_filter *f, const void *ram, int channel)
{
    return (const dl_channel *)(const void *)dl_channels(f, ram, channel) + channel;
}

/* Off the DSP path: the sums of the next four channels, or of the next one. Says which. */
DL_INLINE int dl_dot(const dl_filter *f, dl_product p, int channel, uint32_t *sums)
{
    const int outputs = f->outputs / f->groups;
    const uint8_t *const w = dl_row(f, p, channel);
    if (f->rows || (outputs % 4 && channel + 4 > outputs)) {
        sums[0] = dl_dot_one(p.entries, p.count, w + p.start);
        return 1;
    }
    (f->four ? f->four : dl_dot_four)(p.entries, p.count, w + 4 * p.start, sums);
    return 4;
}

DL_INLINE uint32_t dl_rows_part(const dl_filter *f, dl_product p, int first, int end, int8_t *out,
                                int bytes)
{
    const int channel = p.group * (f->outputs / f->groups) + first;
    return f->rows(p.entries, dl_row(f, p, first) + 4 * p.start, dl_channel_of(f, p.ram, channel),
                   out + first * bytes, out + end * bytes, p.count, 4 * (dl_depth(f) - p.count));
}

/* On Thumb-1: the channels that come in fours, into `bytes` each. Says how many those are. */
DL_INLINE int dl_dot_rows(const dl_filter *f, dl_product p, void *out, int bytes, uint32_t *excess)
{
    const int fours = f->rows ? f->outputs / f->groups / 4 * 4 : 0, split = dl_split(f, 0, fours);
    if (split)
        dl_rows_part(f, p, 0, split, (int8_t *)out, bytes);
    *excess = fours ? dl_rows_part(f, p, split, fours, (int8_t *)out, bytes)
                    : dl_excess(p.entries, p.count);
    return fours;
}
