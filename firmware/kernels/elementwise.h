/* Layers that work byte by byte. */
#pragma once
#include "requantise.h"

/* Any function of one byte: entry x + 128 is its value at x. */
DL_INLINE void dl_table(const int8_t *table, const int8_t *in, int8_t *out, int count)
{
    int i = 0;
    table += 128;
    for (; i < count / 4 * 4; i += 4) {
        const int a = in[i], b = in[i + 1], c = in[i + 2], d = in[i + 3];
        const int8_t fa = table[a], fb = table[b], fc = table[c], fd = table[d];
        out[i] = fa;
        out[i + 1] = fb;
        out[i + 2] = fc;
        out[i + 3] = fd;
    }
    for (; i < count; i++)
        out[i] = table[in[i]];
}

typedef struct {
    enum { DL_ADD, DL_LINEAR, DL_SQUARED, DL_MUL, DL_PRELU, DL_LARGER, DL_SMALLER } kind;
    int32_t zero_points[2], signs[2];
    dl_factor inputs[2]; /* ADD, SQUARED: onto a common scale. PRELU: for positive inputs. */
    dl_factor factor;
    dl_range range;
    int32_t slopes[2], intercept, bits; /* LINEAR: an ADD that these give for every two bytes */
} dl_binary;

/* For operands that have had their zero points taken off. */
DL_INLINE int32_t dl_combine(const dl_binary *p, int32_t a, int32_t b)
{
    const dl_range any = {0, INT32_MIN, INT32_MAX};
    if (p->kind == DL_LARGER || p->kind == DL_SMALLER)
        return (a > b) == (p->kind == DL_LARGER) ? a : b;
    if (p->kind == DL_LINEAR) {
        int32_t sum = p->intercept;
#if DL_DSP
        __asm__("mla %0, %1, %2, %3" : "=r"(sum) : "r"(a), "r"(p->slopes[0]), "r"(sum));
        __asm__("mla %0, %1, %2, %3" : "=r"(sum) : "r"(b), "r"(p->slopes[1]), "r"(sum));
#else
        sum += a * p->slopes[0] + b * p->slopes[1];
#endif
        return dl_clamp_shifted(sum, p->bits, p->range);
    }
    if (p->kind == DL_PRELU && a >= 0)
        return dl_requantise(a, p->inputs[0], p->range);
    if (p->kind == DL_SQUARED) {
        a = dl_requantise(a * 128, p->inputs[0], any) - dl_requantise(b * 128, p->inputs[1], any);
        return dl_requantise(a * a, p->factor, p->range);
    }
    if (p->kind != DL_ADD)
        return dl_requantise(a * b, p->factor, p->range);
    a = p->signs[0] * dl_requantise(a * (1 << 20), p->inputs[0], any);
    b = p->signs[1] * dl_requantise(b * (1 << 20), p->inputs[1], any);
    return dl_requantise(a + b, p->factor, p->range);
}

/* The output byte: `value`, or that combined with a constant in a second step. */
DL_INLINE int8_t dl_then(const dl_binary *p, int32_t value, const int8_t *constant, int i)
{
    return (int8_t)(p ? dl_combine(p, value - p->zero_points[0], constant[i] - p->zero_points[1])
                      : value);
}

#if DL_DSP
/* Whether the step has a form for two bytes in the halves of a word. */
DL_INLINE int dl_by_halves(const dl_binary *p)
{
    const int fits = (uint32_t)(p->slopes[0] + (1 << 23)) < 1 << 24 &&
                     (uint32_t)(p->slopes[1] + (1 << 23)) < 1 << 24;
    return p->kind == DL_MUL || (p->kind == DL_LINEAR && fits);
}

/* The even or the odd bytes of an operand: less the zero point, or for a LINEAR times 256. */
DL_INLINE uint32_t dl_halves(const dl_binary *p, int operand, uint32_t word, int odd)
{
    const int lift = -p->zero_points[operand];
    if (p->kind == DL_MUL)
        return odd ? dl_odd_lifted(word, lift) : dl_even_lifted(word, lift);
    if (odd)
        return word & 0xFF00FF00u;
    __asm__("and %0, %2, %1, lsl #8" : "=r"(word) : "r"(word), "r"(0xFF00FF00u));
    return word;
}

#define DL_OF_FOUR(instruction, to, a, b, c) \
    __asm__(instruction " %0, %1, %2, %3" : "=r"(to) : "r"(a), "r"(b), "r"(c))

/* dl_combine for the bottom or the `top` halves. */
DL_INLINE int32_t dl_combine_halves(const dl_binary *p, uint32_t a, uint32_t b, int top)
{
    int32_t x;
    if (p->kind == DL_MUL) {
        if (top)
            __asm__("smultt %0, %1, %2" : "=r"(x) : "r"(a), "r"(b));
        else
            __asm__("smulbb %0, %1, %2" : "=r"(x) : "r"(a), "r"(b));
        return dl_requantise(x, p->factor, p->range);
    }
    if (top) {
        DL_OF_FOUR("smlawt", x, 256 * p->slopes[0], a, p->intercept);
        DL_OF_FOUR("smlawt", x, 256 * p->slopes[1], b, x);
    } else {
        DL_OF_FOUR("smlawb", x, 256 * p->slopes[0], a, p->intercept);
        DL_OF_FOUR("smlawb", x, 256 * p->slopes[1], b, x);
    }
    return dl_clamp_shifted(x, p->bits, p->range);
}

DL_INLINE void dl_combine_words(uint32_t a, const dl_binary *p, uint32_t b, const dl_binary *then,
                                const int8_t *c, int8_t *out)
{
    DL_UNROLL
    for (int i = 0; i < 2; i++) {
        const uint32_t x = dl_halves(p, 0, a, i), y = dl_halves(p, 1, b, i);
        out[i] = dl_then(then, dl_combine_halves(p, x, y, 0), c, i);
        out[i + 2] = dl_then(then, dl_combine_halves(p, x, y, 1), c, i + 2);
        if (!then) {
            DL_BARRIER();
        }
    }
}
#endif

DL_INLINE void dl_four_elements(const int8_t *a, const dl_binary *p, const int8_t *b,
                                const dl_binary *then, const int8_t *c, int8_t *out)
{
    const int za = p->zero_points[0], zb = p->zero_points[1];
#if DL_DSP
    if (dl_by_halves(p)) {
        uint32_t x = dl_load(a), y = dl_load(b);
        if (p->kind == DL_LINEAR) /* as DL_TOGETHER. A MUL has too few registers for that. */
            __asm__("" : "+r"(x), "+r"(y));
        dl_combine_words(x, p, y, then, c, out);
        return;
    }
#endif
    DL_UNROLL
    for (int i = 0; i < 4; i += 2) {
        int32_t a0 = a[i], a1 = a[i + 1], b0 = b[i], b1 = b[i + 1];
        DL_TOGETHER(a0, a1, b0, b1);
        out[i] = dl_then(then, dl_combine(p, a0 - za, b0 - zb), c, i);
        out[i + 1] = dl_then(then, dl_combine(p, a1 - za, b1 - zb), c, i + 1);
    }
}

DL_INLINE void dl_elements(const int8_t *a, const dl_binary *p, const int8_t *b,
                           const dl_binary *then, const int8_t *c, int8_t *out, int count, int round)
{
    c = then ? c : b;
    DL_ROLLED
    for (int left = count / round; left; left--) {
        DL_OPAQUE(a); /* or they are worked out from each other in every round */
        DL_OPAQUE(b);
        DL_OPAQUE(out);
        DL_UNROLL
        for (int i = 0; i < round; i += 4)
            dl_four_elements(a + i, p, b + i, then, c + i, out + i);
        a += round, b += round, c += round, out += round;
        if (count >= 2 * round) {
            DL_OPAQUE(left);
        }
    }
    DL_ROLLED
    for (int i = 0; i < count % 4; i++) {
        const int32_t value = dl_combine(p, a[i] - p->zero_points[0], b[i] - p->zero_points[1]);
        out[i] = dl_then(then, value, c, i);
    }
}

/* `a` combined with `b` and then, unless that is null, with the constants `c`. */
DL_INLINE void dl_elementwise(const int8_t *a, const dl_binary *p, const int8_t *b,
                              const dl_binary *then, const int8_t *c, int8_t *out, int count)
{
    int round = DL_DSP && count > 16 && count % 8 == 0 ? 8 : 4;
#if DL_DSP
    if (then && count >= 8) { /* there are too few registers for the constants of both steps */
        dl_elements(a, p, b, NULL, NULL, out, count, round);
        dl_elements(out, then, c, NULL, NULL, out, count, round);
        return;
    }
    if (dl_by_halves(p) && count >= 4)
        round = count <= 32 ? count / 4 * 4 : count % 16 == 0 ? 16 : round;
#endif
    dl_elements(a, p, b, then, c, out, count, round);
}
