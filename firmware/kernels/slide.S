/* dot.S's pair for two neighbouring columns, of which the first's tap j + 1 is the second's tap j.
 *
 * The patch is [two inputs][pitch], and the weights [two inputs][tap][four channels]. A step
 * takes two inputs through every tap, and loads each word of the patch once. It starts by passing
 * over .Lspare words of the patch and .Lpassed taps of the weights. */
#include "dot.S"
#if DL_DSP || DL_EVERY_PATH

    .macro slide_tap tap, taps, words, x, next
    .if \tap + 1 < \taps
    ldr     \next, [r0, #4 * (.Lspare + \tap + 2)]
    .elseif \tap < \taps
    ldr     \next, [r0, #4 * (.Lspare + \tap + 2)]!
    .endif
    .if \tap < \taps
    four_twice (2*(.Lpassed+\tap)+1), (2*(.Lpassed+\tap)+2), \words, 0, \x, \next
    .endif
    .endm

/* r0 trails the patch by one word. */
    .macro head_of_slide taps, offset
    ldr     r12, [r0, #4 + 4 * .Lspare]
    slide_tap 0, \taps, (2*(.Lpassed+\taps)), r12, lr
    .endm

    .macro rest_of_slide taps, offset
    .irp tap, 1, 3, 5, 7, 9, 11, 13
    slide_tap \tap, \taps, (2*(.Lpassed+\taps)), lr, r12
    slide_tap (\tap+1), \taps, (2*(.Lpassed+\taps)), r12, lr
    .endr
    .endm

/* For `taps` of a kernel that has `padding` more. */
    .macro slide_routine name, taps, padding, pitch, steps, mode, straight
    .set .Lspare, \pitch - \taps - 1
    .set .Lpassed, \padding
    sum_up  \name, 4, \mode, TWICE, \steps, head_of_slide, rest_of_slide, \taps, 0, \straight
    four_outputs 2, \mode, 0, r8, 0
    next_group \name, 4, \mode, TWICE, r8, head_of_slide, \taps
    .endm
#endif
