/* dot.S's pair along a band of overlapping patches: a group of channels at a time, and within
 * that every two positions. Patches lie `spacing` bytes apart, and outputs `size`.
 *
 * A patch is `halves` half steps. A long one has a loop, after the steps that start the sums. */
#include "dot.S"
#if DL_DSP || DL_EVERY_PATH

    .equ WEIGHTS, SPARE
    .equ FIRST_OUT, FIFTH + 8
    .equ LAST_GROUP, FIFTH + 12 /* where its outputs start */

    .macro band_output first, second, multiplier, divisor, at, size, mode
    both_outputs \first, \second, \multiplier, \divisor, \mode
    strb    \first, [r12, #\at]
    strb    \second, [r12, #\size + \at]
    .endm

    .macro band_routine name, spacing, halves, size, mode
    .set .Lsteps, (\halves + 1) / 2
    .set .Lround, 0
    .if .Lsteps > 7
    .irp round, 3, 4, 5, 6      /* the longest that keeps the code within a cache of 1 KB */
    .if (.Lsteps - 1) % \round + 1 + \round <= 7
    .set .Lround, \round
    .endif
    .endr
    .endif
    begin   \name
    subs    r1, #4
.L\name\()_group:
    str     r1, [sp, #WEIGHTS]
    .if .Lround
    add     r3, r1, #16 * .Lsteps
    str     r3, [sp, #LAST_GROUP + 4]
    .endif
.L\name\()_pair:
    ldmia   r2, {r4-r7}
    .set .Lfresh, 1
    .if .Lround
    halves_of_pair \spacing, (2*((.Lsteps-1)%.Lround+1))
.L\name\()_loop:
    halves_of_pair \spacing, (2*.Lround)
    ldr     r2, [sp, #LAST_GROUP + 4]
    cmp     r1, r2
    bne     .L\name\()_loop
    .set .Lwalked, 8 * .Lsteps
    .else
    halves_of_pair \spacing, \halves
    .set .Lwalked, 4 * \halves
    .endif
    separate r4, r5, none, 0, \mode
    separate r6, r7, none, 0, \mode
    separate r8, r9, none, 0, \mode
    separate r10, r11, none, 0, \mode
    ldr     r2, [sp, #CHANNELS]
    ldr     r12, [sp, #OUT]
    load_zero lr, ZERO_POINT, \mode
    ldr     r1, [r2, #16]
    ldr     r3, [r2, #20]
    band_output r4, r8, r1, r3, 0, \size, \mode
    ldr     r1, [r2, #24]
    ldr     r3, [r2, #28]
    ldr     r4, [r2, #32]
    ldr     r8, [r2, #36]
    band_output r5, r9, r1, r3, 1, \size, \mode
    band_output r6, r10, r4, r8, 2, \size, \mode
    ldr     r4, [r2, #40]
    ldr     r5, [r2, #44]
    ldr     r6, [sp, #OUT_END]
    ldr     r1, [sp, #WEIGHTS]
    band_output r7, r11, r4, r5, 3, \size, \mode
    addw    r12, r12, #2 * \size
    str     r12, [sp, #OUT]
    .if 2 * \spacing > .Lwalked
    addw    r0, r0, #2 * \spacing - .Lwalked
    .elseif 2 * \spacing < .Lwalked
    subw    r0, r0, #.Lwalked - 2 * \spacing
    .endif
    cmp     r12, r6
    blo     .L\name\()_pair

    .if \size > 4
    ldr     r3, [sp, #FIRST_OUT]
    ldr     r4, [sp, #LAST_GROUP]
    ldr     r0, [sp, #INPUT]
    adds    r2, #48
    str     r2, [sp, #CHANNELS]
    addw    r1, r1, #16 * .Lsteps
    cmp     r3, r4
    add     r3, r3, #4
    str     r3, [sp, #FIRST_OUT]
    str     r3, [sp, #OUT]
    bne     .L\name\()_group
    .endif
    finish  \name
    .endm
#endif
