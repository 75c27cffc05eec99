/* What the assembly routines share. None reads its own code, so all run from execute-only flash. */
#include "path.h"

#if defined(__ELF__) && defined(__linux__)
    .section .note.GNU-stack, "", %progbits
#endif

#if DL_THUMB || DL_EVERY_PATH
    .syntax unified
    .thumb
#if DL_EVERY_PATH /* the object claims no more than any Cortex-M has, so that it links with all */
    .arch   armv7e-m
    .eabi_attribute Tag_CPU_arch, 11 /* v6-M */
    .eabi_attribute Tag_CPU_arch_profile, 0
#endif

/* The linker protects the whole program's branches only if every object says that it does. */
#if defined(__ARM_FEATURE_BTI_DEFAULT)
    .eabi_attribute 52, 1 /* Tag_BTI_extension: in the space of hints */
    .eabi_attribute 74, 1 /* Tag_BTI_use */
#endif

    .macro code section
    .section \section, "0x20000006", %progbits /* allocated, executable and execute-only */
    .endm

    .macro routine name, section
    .ifb \section
    code    .text.\name
    .else
    code    \section
    .endif
    .global \name
    .type \name, %function
    .balign 4
    .thumb_func
\name:
#if defined(__ARM_FEATURE_BTI_DEFAULT) /* jumps within a routine are MOVs, which need no pad */
    .inst.w 0xf3af800f
#endif
    .endm

/* A dl_routine takes (input, weights, channels, out, ...). Once it has begun, its arguments lie
 * at these offsets from sp, and it may overwrite them. */
    .equ INPUT, 0
    .equ SPARE, 4
    .equ CHANNELS, 8
    .equ OUT, 12
    .equ FIFTH, 52

    .macro begin name
    routine \name
    push    {r0-r11, lr}
    .irp n, 4, 5, 6, 7, 8, 9, 10, 11
    .set .Lscale_r\n, 0         /* bits by which a line's sum is too large */
    .endr
    .endm

    .macro finish name
    add     sp, #16
    pop     {r4-r11, pc}
    .size   \name, . - \name
    .endm

/* What a layer's outputs need. */
    .equ RECTIFIED, 0 /* the activation removes negative values, or the divisors are nudged */
    .equ SIGNED, 1
    .equ AMPLIFIED, 2 /* some channel's shift is 0 or more */
    .equ TOTALS, 3    /* no requantising: the sums are added to int32 totals */
    .equ LINE, 4      /* and above: RECTIFIED, by a line with a shift of 1 bit or more */

    .macro load_zero to, place, mode
    .if \mode < LINE
    ldr     \to, [sp, #\place]
    .endif
    .endm

/* From an accumulator to an output. With 2 * multiplier - 2^32, SMMLAR is tflite-micro's first
 * rounding. SMMLSR by -2^(32 + shift) is its second, once negative halves are moved off the tie.
 * A divisor that is nudged, to one more in size, does that itself for bytes and shifts of -2 to -12.
 * An amplified layer doubles the value in between, so that a shift of 0 has a divisor too, and
 * keeps its left shifts in the divisors' low bytes. A line has its slope and its intercept in the
 * place of those two, and needs no zero point. */
    .macro requantise value, multiplier, divisor, zero_point, mode, bits=8
    .if \mode >= LINE
    smmla   \value, \value, \multiplier, \divisor
    ssat    \value, #\bits, \value, asr #\mode - LINE + 1 + .Lscale_\value
    .exitm
    .endif
    .if \mode == AMPLIFIED
    lsl     \value, \value, \divisor
    .endif
    smmlar  \value, \value, \multiplier, \value
    .if \mode == AMPLIFIED
    add     \value, \value
    .endif
    .if \mode != RECTIFIED
    add     \value, \value, \value, asr #31
    .endif
    smmlsr  \value, \value, \divisor, \zero_point
    ssat    \value, #\bits, \value
    .endm
#endif
