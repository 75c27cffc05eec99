/* Dot products of an int16 patch with int8 weights, up to eight output channels to a group.
 *
 * A word of weights holds two inputs for two channels, A and B: each half is the int16
 * 256 * wB + wA. One SMLAD on the word sums 256 * B + A, and one on its low bytes sums A: four
 * multiply-accumulates from a load and three instructions. B comes out at the end.
 *
 * That needs |B| < 2^23, and fails for wB = -128. With `offset`, a half is 256 * wB + wA + 128 and
 * the high bytes are summed instead. That always holds, but A is too large by the patch's excess.
 *
 * r0 walks the patch and r1 the weights, one word behind. r4 to r11 are the sums. Loads stand
 * together, because each after the first then costs one cycle. A group's entry in `channels` is
 * the sums' starting values, and then a multiplier and a divisor for each. */
#include "macros.S"
#if DL_DSP || DL_EVERY_PATH

    .equ OUT_END, FIFTH
    .equ ZERO_POINT, FIFTH + 4
    .equ SECOND_OUT, FIFTH + 8
    .equ PATCH_END, FIFTH + 12 /* this and the rest only for a routine with a loop */
    .equ LEAD, FIFTH + 16   /* steps that its first round leaves out */
    .equ SKIP, FIFTH + 20   /* bytes of weights to pass over after each group */
    .equ EXCESS, FIFTH + 24 /* one for each position */
    .equ ENTRY, SPARE

    .macro low_or_high weights, offset
    .if \offset
    sxtb16  \weights, \weights, ror #8
    .else
    sxtb16  \weights, \weights
    .endif
    .endm

/* Here `whole` sums the halves, and `part` their low or high bytes. */
    .macro mac whole, part, weights, x, offset
    smlad   \whole, \weights, \x, \whole
    low_or_high \weights, \offset
    smlad   \part, \weights, \x, \part
    .endm

/* Afterwards `whole` is the sum of the channel that `part` is not. */
    .macro separate whole, part, excess, offset, mode
    .if \offset
    sub     \whole, \whole, \part, lsl #8
    subs    \whole, \whole, \excess
    .elseif \mode >= LINE
    subs    \whole, \whole, \part
    .set .Lscale_\whole, 8
    .else
    subs    \whole, \whole, \part
    asrs    \whole, \whole, #8
    .endif
    .endm

/* A step takes four inputs. For eight channels that is 37 cycles. */
    .macro step_of_eight channels, offset
    ldr     lr, [r0], #4
    ldr     r2, [r1, #4]
    ldr     r3, [r1, #12]
    ldr     r12, [r1, #20]
    mac     r4, r5, r2, lr, \offset
    mac     r6, r7, r3, lr, \offset
    mac     r8, r9, r12, lr, \offset
    ldr     r2, [r1, #28]
    ldr     r3, [r1, #8]
    ldr     r12, [r0], #4
    mac     r10, r11, r2, lr, \offset
    mac     r4, r5, r3, r12, \offset
    ldr     r2, [r1, #16]
    ldr     r3, [r1, #24]
    ldr     lr, [r1, #32]!
    mac     r6, r7, r2, r12, \offset
    mac     r8, r9, r3, r12, \offset
    mac     r10, r11, lr, r12, \offset
    .endm

    .macro load_word to, number, channels
    .if \number == \channels
    ldr     \to, [r1, #4 * \number]!
    .elseif \number < \channels
    ldr     \to, [r1, #4 * \number]
    .endif
    .endm

/* A channel without a partner has its four weights in one word. */
    .macro up_to_two count, whole, part, first, second, offset
    .if \count > 1
    mac     \whole, \part, \first, lr, \offset
    mac     \whole, \part, \second, r12, \offset
    .elseif \count == 1
    sxtb16  \second, \first, ror #8
    sxtb16  \first, \first
    smlad   \whole, \first, lr, \whole
    smlad   \whole, \second, r12, \whole
    .endif
    .endm

    .macro step_of_few channels, offset
    ldr     r12, [r0, #4]
    ldr     lr, [r0], #8
    load_word r2, 1, \channels
    load_word r3, 2, \channels
    load_word r10, 3, \channels
    load_word r11, 4, \channels
    up_to_two \channels, r4, r5, r2, r3, \offset
    up_to_two (\channels-2), r6, r7, r10, r11, \offset
    load_word r2, 5, \channels
    load_word r3, 6, \channels
    up_to_two (\channels-4), r8, r9, r2, r3, \offset
    .endm

/* While .Lfresh, the second position's sums are still to start, from the same biases. */
    .macro sum_twice sum, sum_2, weights, x, x_2
    .if .Lfresh
    smlad   \sum_2, \weights, \x_2, \sum
    .else
    smlad   \sum_2, \weights, \x_2, \sum_2
    .endif
    smlad   \sum, \weights, \x, \sum
    .endm

    .macro mac_twice whole, part, whole_2, part_2, weights, offset, x=r12, x_2=lr
    sum_twice \whole, \whole_2, \weights, \x, \x_2
    low_or_high \weights, \offset
    sum_twice \part, \part_2, \weights, \x, \x_2
    .endm

/* Four channels at two positions, from two of a step's `words`. Fresh sums leave r3 alone. */
    .macro four_twice first, second, words, offset, x=r12, x_2=lr
    .if .Lfresh
    load_word r11, \first, \words
    load_word r2, \second, \words
    mac_twice r4, r5, r8, r9, r11, \offset, \x, \x_2
    mac_twice r6, r7, r10, r11, r2, \offset, \x, \x_2
    .set .Lfresh, 0
    .else
    load_word r2, \first, \words
    load_word r3, \second, \words
    mac_twice r4, r5, r8, r9, r2, \offset, \x, \x_2
    mac_twice r6, r7, r10, r11, r3, \offset, \x, \x_2
    .endif
    .endm

/* The two patches lie `spacing` bytes apart. Both halves of a step take 30 cycles. */
    .macro half_of_pair spacing, offset, half=0
    ldr     lr, [r0, #\spacing]
    ldr     r12, [r0], #4
    four_twice (1+\half), (3+\half), 4, \offset
    .endm

    .macro rest_of_pair spacing, offset
    half_of_pair \spacing, \offset, 1
    .endm

    .macro halves_of_pair spacing, count
    .rept \count / 2
    half_of_pair \spacing, 0
    rest_of_pair \spacing, 0
    .endr
    .if \count % 2
    half_of_pair \spacing, 0, 0
    .endif
    .endm

/* How a group's sums start. All but the first are for groups of four channels, and have r2 and
 * CHANNELS one word before the group's entry. */
    .equ ONCE, 0    /* from the table at r2 */
    .equ TWICE, 1   /* the same for two positions, of which the second is fresh */
    .equ RESUMED, 2 /* from the sums at r8, which starts as SECOND_OUT */
    .equ KEPT, 3    /* for two positions, from the sums that the two words at EXCESS point to */

    .macro start_once channels, mode
    .irp n, 4, 5, 6, 7, 8, 9, 10, 11
    .if \mode == TOTALS && (\n - 4 < \channels)
    movs    r\n, #0
    .elseif \n - 3 == \channels && (\n == 4)
    ldr     r4, [r2], #4
    .elseif \n - 3 == \channels
    ldmia   r2!, {r4-r\n}
    .endif
    .endr
    .if \mode != TOTALS
    str     r2, [sp, #CHANNELS]
    .endif
    .endm

    .macro start_sums channels, mode, start
    .if \start == ONCE
    start_once \channels, \mode
    .exitm
    .endif
    .if \mode != TOTALS
    str     r2, [sp, #CHANNELS]
    .endif
    ldr     r0, [sp, #INPUT]
    .if .Lstraight == 0
    ldr     r3, [sp, #ENTRY]
    .endif
    .if \start == TWICE
    ldr     r4, [r2, #4]
    ldr     r5, [r2, #8]
    ldr     r6, [r2, #12]
    ldr     r7, [r2, #16]
    .set .Lfresh, 1
    .elseif \start == RESUMED
    ldmia   r8!, {r4-r7}
    .else
    ldr     r12, [sp, #EXCESS]
    ldr     r2, [sp, #EXCESS + 4]
    ldmia   r12!, {r4-r7}
    ldmia   r2!, {r8-r11}
    str     r12, [sp, #EXCESS]
    str     r2, [sp, #EXCESS + 4]
    .endif
    .endm

    .macro no_head size, offset
    .endm

/* A step is a `head` and then `step`. A round of the loop has no more `steps` than let a group's code
 * fit a cache of 1 KB. The first round starts part-way, at r3, so that any depth fits: before that,
 * a copy of the head starts the fresh sums. A routine for a depth of just `straight` steps has no
 * loop. */
    .macro sum_up name, channels, mode, start, steps, head, step, size, offset, straight=0
    .set .Lstraight, \straight
    .set .Lfresh, 0
    begin   \name
    subs    r1, #4
    .if \start != ONCE
    subs    r2, #4
    .endif
    .if \start == RESUMED
    ldr     r8, [sp, #SECOND_OUT]
    .endif
    .if \straight
.L\name\()_group:
    start_sums \channels, \mode, \start
    .rept \straight
    \head   \size, \offset
    \step   \size, \offset
    .endr
    .exitm
    .endif
    ldr     r4, [sp, #LEAD]
    movw    r5, #:lower16:(.L\name\()_second - .L\name\()_loop)
    adr.w   r3, .L\name\()_entry
    mla     r3, r4, r5, r3
    str     r3, [sp, #ENTRY]
    start_sums \channels, \mode, \start
    \head   \size, \offset
    mov     pc, r3
    .balign 4
.L\name\()_loop:
    \head   \size, \offset
.L\name\()_entry:
    \step   \size, \offset
.L\name\()_second:
    .rept \steps - 1
    \head   \size, \offset
    \step   \size, \offset
    .endr
    ldr     r2, [sp, #PATCH_END]
    cmp     r0, r2
    bne     .L\name\()_loop
    .endm

/* With r12 at the next group's outputs, and OUT_END in `end`. */
    .macro next_group name, channels, mode, start, end, head=no_head, size=0, offset=0
    str     r12, [sp, #OUT]
    cmp     r12, \end
    .if .Lstraight
    bne     .L\name\()_group
    .else
    beq     .L\name\()_done
    start_sums \channels, \mode, \start
    \head   \size, \offset
    mov     pc, r3
.L\name\()_done:
    .endif
    finish  \name
    .endm

    .macro put value, multiplier, divisor, mode, bits
    requantise \value, \multiplier, \divisor, lr, \mode, \bits
    .if \bits == 8
    strb    \value, [r12], #1
    .else
    strh    \value, [r12], #2
    .endif
    .endm

    .macro two_outputs count, first, second, mode, bits
    .if \count == 1
    ldmia   r2!, {r0, r3}
    put     \first, r0, r3, \mode, \bits
    .elseif \count > 1
    ldmia   r2!, {r0, r3, r4, r5}
    put     \first, r0, r3, \mode, \bits
    put     \second, r4, r5, \mode, \bits
    .endif
    .endm

    .macro two_totals count, first, second
    .if \count > 1
    ldr     r3, [r12, #4]
    .endif
    .if \count > 0
    ldr     r0, [r12]
    add     r0, \first
    str     r0, [r12], #4
    .endif
    .if \count > 1
    add     r3, \second
    str     r3, [r12], #4
    .endif
    .endm

    .macro single_outputs channels, mode, bits, offset
    .if \offset
    ldr     r0, [sp, #EXCESS]
    .endif
    .if \channels > 1
    separate r4, r5, r0, \offset, \mode
    .endif
    .if \channels > 3
    separate r6, r7, r0, \offset, \mode
    .endif
    .if \channels > 5
    separate r8, r9, r0, \offset, \mode
    .endif
    .if \channels > 6
    separate r10, r11, r0, \offset, \mode
    .endif
    .if \mode == TOTALS
    ldr     r12, [sp, #OUT]
    two_totals \channels, r4, r5
    two_totals (\channels-2), r6, r7
    two_totals (\channels-4), r8, r9
    two_totals (\channels-6), r10, r11
    .else
    ldr     r2, [sp, #CHANNELS]
    ldr     r12, [sp, #OUT]
    load_zero lr, ZERO_POINT, \mode
    ldr     r3, [r2, #4]
    ldr     r0, [r2], #8
    put     r4, r0, r3, \mode, \bits
    .if \channels > 1
    two_outputs 1, r5, none, \mode, \bits
    .endif
    two_outputs (\channels-2), r6, r7, \mode, \bits
    two_outputs (\channels-4), r8, r9, \mode, \bits
    two_outputs (\channels-6), r10, r11, \mode, \bits
    .endif
    .endm

/* One position, in groups of `channels` outputs of `bits` each. Seven are summed as eight. */
    .macro dot_routine name, channels, mode, bits, offset, straight, steps
    .if \channels > 6
    sum_up  \name, 8, \mode, ONCE, \steps, no_head, step_of_eight, 8, \offset, \straight
    .else
    sum_up  \name, \channels, \mode, ONCE, \steps, no_head, step_of_few, \channels, \offset, \straight
    .endif
    single_outputs \channels, \mode, \bits, \offset
    ldr     r4, [sp, #OUT_END]
    ldr     r0, [sp, #INPUT]
    .if \straight == 0
    ldr     r5, [sp, #SKIP]
    ldr     r3, [sp, #ENTRY]
    add     r1, r5
    .endif
    next_group \name, \channels, \mode, ONCE, r4
    .endm

    .macro both_outputs first, second, multiplier, divisor, mode, positions=2
    requantise \first, \multiplier, \divisor, lr, \mode
    .if \positions == 2
    requantise \second, \multiplier, \divisor, lr, \mode
    .endif
    .endm

/* Of four channels at one or two `positions`. It leaves OUT_END in `end`, and with `skips` passes
 * over SKIP. Loads go in three lots, as registers come free. */
    .macro four_outputs positions, mode, offset, end, skips
    .if \offset
    ldr     r0, [sp, #EXCESS]
    ldr     r3, [sp, #EXCESS + 4]
    .endif
    separate r4, r5, r0, \offset, \mode
    separate r6, r7, r0, \offset, \mode
    .if \positions == 2
    separate r8, r9, r3, \offset, \mode
    separate r10, r11, r3, \offset, \mode
    .endif
    ldr     r2, [sp, #CHANNELS]
    ldr     r12, [sp, #OUT]
    load_zero lr, ZERO_POINT, \mode
    ldr     r0, [r2, #20]
    ldr     r3, [r2, #24]
    both_outputs r4, r8, r0, r3, \mode, \positions
    strb    r4, [r12], #4
    .if \positions == 2
    ldr     r4, [sp, #SECOND_OUT]
    .endif
    ldr     r0, [r2, #28]
    ldr     r3, [r2, #32]
    both_outputs r5, r9, r0, r3, \mode, \positions
    strb    r5, [r12, #-3]
    .if \positions == 2
    strb    r9, [r4, #1]
    strb    r8, [r4], #4
    .endif
    ldr     r0, [r2, #36]
    ldr     r3, [r2, #40]
    ldr     r5, [r2, #44]
    ldr     r9, [r2, #48]!
    ldr     \end, [sp, #OUT_END]
    .if \skips && (\mode >= LINE)
    ldr     lr, [sp, #SKIP]
    .endif
    both_outputs r6, r10, r0, r3, \mode, \positions
    both_outputs r7, r11, r5, r9, \mode, \positions
    strb    r6, [r12, #-2]
    strb    r7, [r12, #-1]
    .if \positions == 2
    strb    r10, [r4, #-2]
    strb    r11, [r4, #-1]
    str     r4, [sp, #SECOND_OUT]
    .endif
    .if \skips && (\mode < LINE)
    ldr     lr, [sp, #SKIP]
    .endif
    .if \skips
    add     r1, lr
    .endif
    .endm

/* Two positions from each load of a weight, in groups of four channels. A straight routine is
 * made for so many `halves` of a step. */
    .macro pair_routine name, spacing, mode, offset, halves, steps
    sum_up  \name, 4, \mode, TWICE, \steps, half_of_pair, rest_of_pair, \spacing, \offset, (\halves/2)
    .if \halves % 2
    half_of_pair \spacing, 0
    adds    r1, #16
    .endif
    four_outputs 2, \mode, \offset, r8, (\halves==0)
    next_group \name, 4, \mode, TWICE, r8, half_of_pair, \spacing, \offset
    .endm
#endif
