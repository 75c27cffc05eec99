/* The gates of an LSTM's step, two units at a time. recurrence.h has the same in C.
 *
 * (sums, feedback, cell, out, out_end, heights, slopes, multiplier, divisor, zero_point, low, high)
 *
 * The last two are the cell's limits, in both halves of a word. r0 to r3 walk the arrays, r4 and
 * r5 are the tables' middles, r6 is 3, and lr holds what the next gate multiplies. */
#include "macros.S"
#if DL_DSP || DL_EVERY_PATH

    .equ LSTM_END, FIFTH
    .equ LSTM_TABLES, FIFTH + 4
    .equ LSTM_OUTPUT, FIFTH + 12
    .equ LSTM_LIMITS, FIFTH + 24

/* From the two halves of r8 to 2^31 * sigmoid(half * 2^(`shift` - 12)), in r7 and r8. */
    .macro on_curve shift, is_tanh
    smulbb  r7, r8, r6
    smultb  r8, r8, r6
    .irp y, r7, r8
    .if \shift < 0
    add     \y, \y, #1 << (-\shift - 1)
    asr     \y, \y, #-\shift
    ssat    \y, #18, \y, lsl #1
    .elseif \shift + \is_tanh
    ssat    \y, #18, \y, lsl #\shift + \is_tanh
    .endif
    .endr
    asr     r9, r7, #9
    asr     r10, r8, #9
    ldr     r11, [r4, r9, lsl #2]
    ldr     r12, [r4, r10, lsl #2]
    ldrh    r9, [r5, r9, lsl #1]
    ldrh    r10, [r5, r10, lsl #1]
    mla     r7, r9, r7, r11
    mla     r8, r10, r8, r12
    .if \is_tanh
    sub     r7, r7, #0x40004000
    sub     r8, r8, #0x40004000
    asrs    r7, r7, #15
    .endif
    .endm

    .macro gate number, units, shift, is_tanh=0
    .if \number
    ldr     r7, [r0, #2 * \units * \number - 4]
    ldr     r8, [r1, #2 * \units * \number - 4]
    .else
    ldr     r7, [r0], #4
    ldr     r8, [r1], #4
    .endif
    qadd16  r8, r7, r8
    on_curve \shift, \is_tanh
    .endm

/* Both roundings of a product by 2^-(bits + 1), but for the last shift by `bits`. */
    .macro rounded bits
    .irp x, r7, r8
    sub     \x, \x, \x, asr #1
    add     \x, \x, \x, asr #31
    add     \x, \x, #1 << (\bits - 1)
    .endr
    .endm

/* The cell has `fraction` bits, and `clips` says which of its limits are within an int16. */
    .macro lstm_routine name, units, shift, fraction, clips
    begin   \name
    ldrd    r4, r5, [sp, #LSTM_TABLES]
    movs    r6, #3
.L\name\()_units:
    gate    0, \units, \shift
    pkhtb   lr, r8, r7, asr #16
    gate    2, \units, \shift, 1
    asr     r8, r8, #15
    smulbb  r7, lr, r7
    smultb  r8, lr, r8
    rounded (29-\fraction)
    ssat    r7, #16, r7, asr #29 - \fraction
    ssat    r8, #16, r8, asr #29 - \fraction
    pkhbt   lr, r7, r8, lsl #16
    gate    1, \units, \shift
    ldr     r9, [r2]
    .if \clips
    ldr     r10, [sp, #LSTM_LIMITS]
    .endif
    .if \clips > 1
    ldr     r11, [sp, #LSTM_LIMITS + 4]
    .endif
    smultb  r7, r7, r9
    smultt  r8, r8, r9
    rounded 14
    asrs    r7, r7, #14
    pkhbt   r8, r7, r8, lsl #2
    qadd16  r8, r8, lr
    .if \clips
    ssub16  r7, r8, r10
    sel     r8, r8, r10
    .endif
    .if \clips > 1
    ssub16  r7, r8, r11
    sel     r8, r11, r8
    .endif
    str     r8, [r2], #4
    on_curve (12-\fraction), 1
    pkhbt   lr, r7, r8, lsl #1
    gate    3, \units, \shift
    ldr     r9, [sp, #LSTM_OUTPUT]
    ldr     r10, [sp, #LSTM_OUTPUT + 4]
    ldr     r11, [sp, #LSTM_OUTPUT + 8]
    ldr     r12, [sp, #LSTM_END]
    smultb  r7, r7, lr
    smultt  r8, r8, lr
    requantise r7, r9, r10, r11, SIGNED
    requantise r8, r9, r10, r11, SIGNED
    strb    r8, [r3, #1]
    strb    r7, [r3], #2
    cmp     r3, r12
    bne     .L\name\()_units
    finish  \name
    .endm
#endif
