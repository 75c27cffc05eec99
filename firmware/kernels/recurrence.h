/* One step of an LSTM, a GRU or a plain RNN. The input projection is a layer before it. */
#pragma once
#include "conv.h"

typedef struct {
    enum { DL_LSTM, DL_GRU, DL_GRU_RESET_FIRST, DL_TANH, DL_RELU } kind;
    int units;
    const dl_filter *recurrent; /* from the hidden state to the int16 sums of every gate */
    const int8_t *first_hidden; /* the state before the first step */
    const int16_t *first_memory;
    const int32_t *heights;     /* the sigmoid as 512 straight lines */
    const uint16_t *slopes;
    int shift;        /* sums have 12 - shift fraction bits */
    dl_factor output; /* to the hidden state's bytes */
    int32_t zero_point;
    dl_factor admit; /* this and the rest are an LSTM's */
    int32_t cell_shift, cell_low, cell_high;
    dl_routine *gates; /* lstm.S, where it serves */
} dl_recurrence;

/* The tables' middles, which the compiler is made to keep in registers. */
typedef struct {
    const int32_t *heights;
    const uint16_t *slopes;
} dl_curve;

DL_INLINE int32_t dl_sum(const int8_t *sums, int at)
{
#if DL_THUMB /* little-endian, and every column starts on a halfword */
    typedef int16_t __attribute__((may_alias)) half;
    return ((const half *)sums)[at];
#else
    return (uint8_t)sums[2 * at] + 256 * sums[2 * at + 1];
#endif
}

/* 2^31 * sigmoid(y / 12288), for a y of 18 bits. */
DL_INLINE int32_t dl_on_curve(dl_curve c, int32_t y)
{
    int32_t line = y >> 9;
    DL_OPAQUE(line);
    uint32_t height = (uint32_t)c.heights[line], slope = c.slopes[line];
#if DL_DSP
    __asm__("mla %0, %1, %2, %0" : "+r"(height) : "r"(slope), "r"(y));
    return (int32_t)height;
#else
    return (int32_t)(height + slope * (uint32_t)y);
#endif
}

/* x * 2^shift, saturated. */
DL_INLINE int32_t dl_eighteen_bits(int32_t x, int shift)
{
#if DL_THUMB == 2
#define DL_SHIFTED(bits)                                            \
    if (shift == bits) {                                            \
        __asm__("ssat %0, #18, %1, lsl #" #bits : "=r"(x) : "r"(x)); \
        return x;                                                   \
    }
    DL_SHIFTED(1)
    DL_SHIFTED(2)
    DL_SHIFTED(3)
#endif
    const int32_t limit = (1 << 17) >> shift;
    if ((uint32_t)(x + limit) >= 2 * (uint32_t)limit)
        return x < 0 ? -(1 << 17) : (1 << 17) - 1;
    return x * (1 << shift);
}

/* From 12 - shift fraction bits to 15. With a shift, the curve is flat before an int16 ends. */
DL_INLINE int32_t dl_sigmoid(dl_curve c, int32_t x, int shift)
{
    const int32_t y = shift ? dl_eighteen_bits(3 * x, shift) : 3 * dl_clamp(x, INT16_MIN, INT16_MAX);
    return dl_on_curve(c, y) >> 16;
}

DL_INLINE int32_t dl_tanh(dl_curve c, int32_t x, int shift)
{
    x = shift >= 0 ? 3 * x : (3 * x + (1 << (-shift - 1))) >> -shift;
    return (dl_on_curve(c, dl_eighteen_bits(x, shift >= 0 ? shift + 1 : 1)) - 0x40004000) >> 15;
}

/* x times a gate with 15 fraction bits. */
DL_INLINE int32_t dl_gated(int32_t gate, int32_t x)
{
    const dl_factor fraction = {1 << 30, -14};
    const dl_range any = {0, INT32_MIN, INT32_MAX};
    return dl_requantise(gate * x, fraction, any);
}

DL_INLINE int8_t dl_hidden(const dl_recurrence *p, int32_t x)
{
    const dl_range bytes = {p->zero_point, INT8_MIN, INT8_MAX};
    return (int8_t)dl_requantise(x, p->output, bytes);
}

/* One unit's gate of the projection and of the feedback, together. */
DL_INLINE int32_t dl_gate(const dl_recurrence *p, const int8_t *sums, const int8_t *feedback,
                          int gate)
{
    return dl_sum(sums, gate * p->units) + dl_sum(feedback, gate * p->units);
}

/* The gates are input, forget, cell and output. */
DL_INLINE int32_t dl_lstm_unit(const dl_recurrence *p, dl_curve c, const int8_t *sums,
                               const int8_t *feedback, int16_t *cell)
{
    const dl_range wide = {0, INT16_MIN, INT16_MAX};
    int32_t admit = dl_gate(p, sums, feedback, 0), candidate = dl_gate(p, sums, feedback, 2);
    admit = dl_sigmoid(c, admit, p->shift) * dl_tanh(c, candidate, p->shift);
    admit = dl_requantise(admit, p->admit, wide);
    const int32_t forget = dl_gate(p, sums, feedback, 1), emit = dl_gate(p, sums, feedback, 3);
    const int32_t kept = dl_gated(dl_sigmoid(c, forget, p->shift), *cell);
    const int32_t next = dl_clamp(kept + admit, p->cell_low, p->cell_high);
    *cell = (int16_t)next;
    return dl_tanh(c, next, p->cell_shift) * dl_sigmoid(c, emit, p->shift);
}

/* The gates are update, reset and candidate. */
DL_INLINE int32_t dl_gru_unit(const dl_recurrence *p, dl_curve c, const int8_t *sums,
                              const int8_t *feedback, int16_t *memory)
{
    int32_t recalled = dl_sum(feedback, 2 * p->units);
    if (p->kind == DL_GRU)
        recalled = dl_gated(dl_sigmoid(c, dl_gate(p, sums, feedback, 1), p->shift), recalled);
    const int32_t candidate = dl_tanh(c, dl_sum(sums, 2 * p->units) + recalled, p->shift);
    const int32_t update = dl_sigmoid(c, dl_gate(p, sums, feedback, 0), p->shift);
    const int32_t sum = dl_gated(update, *memory) + candidate - dl_gated(update, candidate);
    const int32_t next = dl_clamp(sum, INT16_MIN, INT16_MAX);
    *memory = (int16_t)next;
    return next;
}

/* Where the reset gate comes first, each gate is a group of the filter, and the last of them
 * multiplies the state that has been reset. */
DL_INLINE void dl_feedback(const dl_recurrence *p, dl_curve c, const void *ram,
                           const int8_t *sums, int8_t *hidden, const int16_t *memory,
                           int8_t *feedback, int16_t *patch)
{
    const dl_filter *f = p->recurrent;
    const dl_span only = {0, 1};
    DL_ROLLED
    for (int gate = 0; gate < f->groups; gate++) {
        DL_ROLLED
        for (int i = gate == 2 ? 0 : p->units; i < p->units; i++) {
            const int32_t sum = dl_gate(p, sums + 2 * i, feedback + 2 * i, 1);
            hidden[i] = dl_hidden(p, dl_gated(dl_sigmoid(c, sum, p->shift), memory[i]));
        }
        if (gate != 1)
            dl_widen(f, patch, hidden, p->units);
        dl_multiply(f, dl_product_of(f, ram, patch, only, gate), feedback + 2 * gate * p->units);
    }
}

DL_INLINE void dl_set_state(const dl_recurrence *p, int8_t *hidden, int16_t *memory,
                            const int8_t *from_hidden, const int16_t *from_memory)
{
    dl_copy(hidden, from_hidden, p->units);
    dl_copy((int8_t *)memory, (const int8_t *)from_memory, 2 * p->units);
}

DL_INLINE void dl_step(const dl_recurrence *p, const void *ram, const int8_t *sums,
                       int8_t *out, int8_t *hidden, int16_t *memory, int32_t *work, int16_t *patch)
{
    int8_t *feedback = (int8_t *)work;
    dl_curve c = {NULL, NULL};
    if (p->kind != DL_RELU)
        c.heights = p->heights + 256, c.slopes = p->slopes + 256;
    dl_feedback(p, c, ram, sums, hidden, memory, feedback, patch);
    if (p->gates) {
        p->gates(sums, feedback, (intptr_t)memory, out, out + p->units, c.heights, c.slopes,
                 2 * (uint32_t)p->output.multiplier, 0u - (1u << ((32 + p->output.shift) & 31)),
                 p->zero_point, (uint16_t)p->cell_low * 0x10001u, (uint16_t)p->cell_high * 0x10001u);
        dl_copy(hidden, out, p->units);
        return;
    }
    DL_OPAQUE(c.heights);
    DL_OPAQUE(c.slopes);
    DL_ROLLED
    for (int8_t *end = out + p->units; out != end; memory++, sums += 2, feedback += 2) {
        DL_OPAQUE(sums);
        DL_OPAQUE(feedback);
        const int32_t sum = dl_gate(p, sums, feedback, 0);
        *out++ = dl_hidden(p, p->kind == DL_LSTM   ? dl_lstm_unit(p, c, sums, feedback, memory)
                              : p->kind == DL_TANH ? dl_tanh(c, sum, p->shift)
                              : p->kind == DL_RELU ? dl_clamp(sum, 0, INT16_MAX)
                                                   : dl_gru_unit(p, c, sums, feedback, memory));
    }
    dl_copy(hidden, out - p->units, p->units);
}
