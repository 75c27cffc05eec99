/* dot.S for sums that are taken up from memory, as they were in the registers: those of one
 * position from SECOND_OUT, and those of two from the addresses that take the place of EXCESS.
 * With the mode TOTALS they are left at OUT and SECOND_OUT, in the same form. */
#include "dot.S"
#if DL_DSP || DL_EVERY_PATH

    .macro leave_sums positions
    ldr     r12, [sp, #OUT]
    ldr     r0, [sp, #SKIP]
    ldr     r3, [sp, #OUT_END]
    .if \positions == 2
    ldr     r2, [sp, #SECOND_OUT]
    .endif
    stmia   r12!, {r4-r7}
    .if \positions == 2
    stmia   r2!, {r8-r11}
    str     r2, [sp, #SECOND_OUT]
    .endif
    add     r1, r0
    .endm

    .macro go_on name, positions, mode, start, end
    .if \mode == TOTALS
    leave_sums \positions
    next_group \name, 4, \mode, \start, r3
    .else
    four_outputs \positions, \mode, 0, \end, 1
    next_group \name, 4, \mode, \start, \end
    .endif
    .endm

    .macro step_of_pair spacing, offset
    halves_of_pair \spacing, 2
    .endm

/* For one position, `spacing` is 0. */
    .macro edge_routine name, spacing, mode, steps
    .if \spacing
    sum_up  \name, 4, \mode, KEPT, \steps, no_head, step_of_pair, \spacing, 0
    go_on   \name, 2, \mode, KEPT, r8
    .else
    sum_up  \name, 4, \mode, RESUMED, \steps, no_head, step_of_few, 4, 0
    go_on   \name, 1, \mode, RESUMED, r10
    .endif
    .endm
#endif
