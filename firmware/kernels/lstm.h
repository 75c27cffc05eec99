/* The fused LSTM in two halves: the input projection, which windows share, and the recurrence. */
#pragma once
#include "accumulate.h"

typedef struct {
    const dl_filter *recurrent; /* gates in the order input, forget, cell, output */
    const uint16_t *sigmoid;    /* 65536 * sigmoid(i / 24) */
    dl_factor forget, admit, emit;
    int32_t zero_point, cell_shift, cell_low, cell_high;
} dl_lstm;

DL_INLINE int32_t dl_int16(int32_t x)
{
    return dl_clamp(x, INT16_MIN, INT16_MAX);
}

/* sums[c] = output channel c as an int16, for one column. */
DL_INLINE void dl_gate_inputs(const dl_filter *f, const int8_t *column, int32_t *sums,
                              int16_t *patch)
{
    dl_fill(sums, 0, 4 * f->outputs);
    dl_accumulate(f, &column, 0, 1, sums, patch);
    for (int c = 0; c < f->outputs; c++)
        sums[c] = dl_int16(dl_scale(sums[c] + f->channels[c].bias, f->channels[c].factor));
}

/* A column of the projection holds each int16 as a low and a high byte. */
DL_INLINE void dl_project(const dl_filter *f, const int8_t *column, int8_t *out, int32_t *sums,
                          int16_t *patch)
{
    dl_gate_inputs(f, column, sums, patch);
    for (int c = 0; c < f->outputs; c++) {
        ((uint8_t *)out)[2 * c] = (uint8_t)sums[c];
        out[2 * c + 1] = (int8_t)(sums[c] >> 8);
    }
}

DL_INLINE int32_t dl_interpolate(const uint16_t *table, int32_t x, int bits, int32_t limit)
{
    const int32_t size = x < 0 ? -x : x, entry = size >> bits;
    if (entry >= 255)
        return limit;
    return (table[entry] << bits) + (size & ((1 << bits) - 1)) * (table[entry + 1] - table[entry]);
}

/* From 12 fraction bits to 15. */
DL_INLINE int32_t dl_sigmoid(const uint16_t *table, int32_t x)
{
    const int32_t value = dl_interpolate(table, 3 * x, 9, 0x7FFF << 10);
    return (x >= 0 ? value + 512 : (1 << 25) - value + 511) >> 10;
}

/* From 12 - shift fraction bits to 15. */
DL_INLINE int32_t dl_tanh(const uint16_t *table, int32_t x, int shift)
{
    x = shift >= 0 ? 3 * x * (1 << shift) : (3 * x + (1 << (-shift - 1))) >> -shift;
    const int32_t value = dl_interpolate(table, x, 8, 0xFFFF << 8) - (1 << 23);
    return (x >= 0 ? value + 128 : 127 - value) >> 8;
}

DL_INLINE void dl_lstm_start(const dl_lstm *p, int8_t *hidden, int16_t *cell)
{
    dl_fill(hidden, (int8_t)p->zero_point, p->recurrent->inputs);
    dl_fill(cell, 0, 2 * p->recurrent->inputs);
}

DL_INLINE void dl_lstm_step(const dl_lstm *p, const int8_t *projection, int8_t *out,
                            int8_t *hidden, int16_t *cell, int32_t *gates, int16_t *patch)
{
    const int units = p->recurrent->inputs;
    dl_gate_inputs(p->recurrent, hidden, gates, patch);
    for (int c = 0; c < 4 * units; c++)
        gates[c] = dl_int16(gates[c] + (uint8_t)projection[2 * c] + 256 * projection[2 * c + 1]);

    for (int u = 0; u < units; u++) {
        const int32_t kept = dl_sigmoid(p->sigmoid, gates[units + u]) * cell[u];
        const int32_t admitted =
            dl_sigmoid(p->sigmoid, gates[u]) * dl_tanh(p->sigmoid, gates[2 * units + u], 0);
        const int32_t sum =
            dl_int16(dl_scale(kept, p->forget)) + dl_int16(dl_scale(admitted, p->admit));
        cell[u] = (int16_t)dl_clamp(sum, p->cell_low, p->cell_high);
        const int32_t emitted = dl_tanh(p->sigmoid, cell[u], p->cell_shift) *
                                dl_sigmoid(p->sigmoid, gates[3 * units + u]);
        out[u] = hidden[u] =
            (int8_t)dl_clamp(dl_scale(emitted, p->emit) + p->zero_point, -128, 127);
    }
}
