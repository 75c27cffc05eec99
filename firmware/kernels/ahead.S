/* slide.S for a layer that gets one new column at a time. All taps but the last of the next column
 * are known already, so `ahead` finishes this column and leaves the next one's sums at SECOND_OUT.
 * In the next period, `resume` adds their last tap. The patch is [two inputs][taps], or with
 * `spare` that of slide.S for a lone column. */
#include "slide.S"
#if DL_DSP || DL_EVERY_PATH

    .macro ahead_tap tap, taps, x, next
    .if \tap + 1 < \taps
    slide_tap \tap, (\taps-1), (2*\taps), \x, \next
    .elseif \tap < \taps
    last_tap \taps, \x
    .endif
    .endm

    .macro last_tap taps, x
    ldr     r2, [r1, #8 * \taps - 4]
    ldr     r3, [r1, #8 * \taps]!
    mac     r4, r5, r2, \x, 0
    mac     r6, r7, r3, \x, 0
    .endm

    .macro head_of_ahead taps, offset
    ldr     r12, [r0, #4 + 4 * .Lspare]
    ahead_tap 0, \taps, r12, lr
    .endm

    .macro rest_of_ahead taps, offset
    .irp tap, 1, 3, 5, 7, 9, 11, 13
    ahead_tap \tap, \taps, lr, r12
    ahead_tap (\tap+1), \taps, r12, lr
    .endr
    .endm

    .macro step_of_resume taps, offset
    ldr     lr, [r0, #4 * (\taps + .Lspare)]!
    last_tap \taps, lr
    .endm

    .macro ahead_routine name, taps, steps, mode, spare
    .set .Lpassed, 0
    .set .Lspare, \spare
    sum_up  \name, 4, \mode, TWICE, \steps, head_of_ahead, rest_of_ahead, \taps, 0
    ldr     r3, [sp, #SECOND_OUT]
    stmia   r3!, {r8-r11}
    str     r3, [sp, #SECOND_OUT]
    four_outputs 1, \mode, 0, r10, 0
    next_group \name, 4, \mode, TWICE, r10, head_of_ahead, \taps
    .endm

    .macro resume_routine name, taps, steps, mode, spare
    .set .Lspare, \spare
    sum_up  \name, 4, \mode, RESUMED, \steps, no_head, step_of_resume, \taps, 0
    four_outputs 1, \mode, 0, r10, 0
    next_group \name, 4, \mode, RESUMED, r10
    .endm
#endif
