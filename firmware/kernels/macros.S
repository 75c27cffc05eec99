/* What the assembly kernels share. All have the signature dl_kernel:
 * (input, weights, channels, out, depth, groups, zero_point, extra). */
    .syntax unified
    .thumb

/* The arguments, as offsets from sp once the kernel has begun. A kernel may overwrite them. */
    .equ INPUT, 0
    .equ SPARE, 4
    .equ CHANNELS, 8
    .equ OUT, 12
    .equ DEPTH, 52
    .equ GROUPS, 56
    .equ ZERO_POINT, 60
    .equ EXTRA, 64

    .macro begin name
    .section .text.\name, "ax", %progbits
    .global \name
    .type \name, %function
    .balign 4
    .thumb_func
\name:
    push    {r0-r11, lr}
    .endm

    .macro leave
    add     sp, #16
    pop     {r4-r11, pc}
    .endm

/* From twice the biased accumulator to a byte. SMMULR is tflite-micro's first rounding, and
 * SMMLSR by -2^(32 - shift) its second. That one takes halves away from zero, which needs a
 * correction only where negative values survive the activation. */
    .macro requantise value, multiplier, divisor, zero_point, signed
    smmulr  \value, \value, \multiplier
    .if \signed
    add     \value, \value, \value, asr #31
    .endif
    smmlsr  \value, \value, \divisor, \zero_point
    ssat    \value, #8, \value
    .endm
