/* dot.S in two parts: `keep` leaves the sums of some taps at OUT, as they are in the registers,
 * and `kept` is a pair that starts from two such sets, whose addresses take the place of EXCESS. */
#include "dot.S"
#if DL_DSP

    .macro keep_routine name
    sum_up  \name, 4, RECTIFIED, ONCE, 6, step_of_few, 4, 0
    ldr     r2, [sp, #CHANNELS]
    ldr     r12, [sp, #OUT]
    adds    r2, #32
    stmia   r12!, {r4-r7}
    next_group \name, 4, RECTIFIED, ONCE
    .endm

    .macro kept_routine name, spacing, mode
    sum_up  \name, 4, \mode, KEPT, 7, step_of_pair, \spacing, 0
    pair_outputs \name, \mode, 0, KEPT
    .endm
#endif
