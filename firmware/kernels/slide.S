/* dot.S's pair for two neighbouring columns, of which the first's tap j + 1 is the second's tap j.
 *
 * The patch is [two inputs][taps + 1], and the weights [two inputs][tap][four channels]. A step
 * takes two inputs through every tap, and loads each word of the patch once. It starts by passing
 * over .Lspare words of the patch and .Lpassed taps of the weights. */
#include "dot.S"
#if DL_DSP

    .macro slide_tap tap, taps, words, x, next
    .if \tap + 1 < \taps
    ldr     \next, [r0, #4 * (.Lspare + \tap + 2)]
    .elseif \tap < \taps
    ldr     \next, [r0, #4 * (.Lspare + \tap + 2)]!
    .endif
    .if \tap < \taps
    load_word r2, (2*(.Lpassed+\tap)+1), \words
    load_word r3, (2*(.Lpassed+\tap)+2), \words
    mac_twice r4, r5, r8, r9, r2, 0, \x, \next
    mac_twice r6, r7, r10, r11, r3, 0, \x, \next
    .set .Lfresh, 0
    .endif
    .endm

/* r0 trails the patch by one word. */
    .macro step_of_slide taps, offset
    ldr     r12, [r0, #4 + 4 * .Lspare]
    .irp tap, 0, 2, 4, 6, 8, 10, 12
    slide_tap \tap, \taps, (2*(.Lpassed+\taps)), r12, lr
    slide_tap (\tap+1), \taps, (2*(.Lpassed+\taps)), lr, r12
    .endr
    .endm

/* For `taps` of a kernel that has `padding` more. */
    .macro slide_routine name, taps, padding, steps, mode, straight
    .set .Lspare, \padding
    .set .Lpassed, \padding
    sum_up  \name, 4, \mode, TWICE, \steps, step_of_slide, \taps, 0, \straight
    pair_outputs \name, \mode, 0
    .endm
#endif
