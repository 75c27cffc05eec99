/* Dot products of an int16 patch with int8 weights, eight output channels to a group.
 *
 * A word of weights holds two inputs for two channels, A and B. If it is `packed`, each half is
 * the int16 256 * wB + wA. One SMLAD on the word then sums 256 * B + A, and one on its low bytes
 * sums A: four multiply-accumulates from a load and three instructions. B comes out at the end.
 * That needs |B| < 2^23 and no overflow in a half; otherwise the halves are two plain bytes.
 *
 * r0 walks the patch and r1 the weights; r4 to r11 are the sums; r2, r3, r12 and lr are loaded.
 * Loads stand together, because each after the first then costs one cycle. */
#include "macros.S"

    .equ END, SPARE   /* of the patch */
    .equ ENTRY, DEPTH /* into the unrolled loop */

/* A step takes four inputs. The first round of the loop starts part-way, so any depth fits. */
    .macro prepare_loop name, steps
    ldr     r2, [sp, #DEPTH]
    ldr     r4, .L\name\()_step_bytes
    add     r3, r0, r2, lsl #1
    str     r3, [sp, #END]
    lsrs    r2, r2, #2
    adds    r3, r2, #\steps - 1
    movs    r5, #\steps
    udiv    r3, r3, r5
    muls    r3, r5, r3
    subs    r3, r3, r2
    adr     r2, .L\name\()_loop
    mla     r2, r3, r4, r2
    orr     r2, r2, #1
    str     r2, [sp, #ENTRY]
    .endm

    .macro enter_loop name, sums
.L\name\()_group:
    ldr     r2, [sp, #ENTRY]
    ldr     r0, [sp, #INPUT]
    .irp n, 4, 5, 6, 7, 8, 9, 10, 11
    .if \n - 4 < \sums
    movs    r\n, #0
    .endif
    .endr
    bx      r2
    .balign 4
.L\name\()_loop:
    .endm

    .macro close_loop name
.L\name\()_end:
    ldr     r2, [sp, #END]
    cmp     r0, r2
    bne     .L\name\()_loop
    .endm

    .macro finish name, steps
    leave
    .balign 4
.L\name\()_step_bytes:
    .word   (.L\name\()_end - .L\name\()_loop) / \steps
    .size   \name, . - \name
    .endm

    .macro mac_packed a, b, weights, x
    smlad   \b, \weights, \x, \b
    sxtb16  \weights, \weights
    smlad   \a, \weights, \x, \a
    .endm

    .macro mac_bytes a, b, weights, x
    sxtb16  r12, \weights
    smlad   \a, r12, \x, \a
    sxtb16  \weights, \weights, ror #8
    smlad   \b, \weights, \x, \b
    .endm

/* Four inputs for eight channels in 37 cycles. r1 trails the weights by one word. */
    .macro step_of_eight
    ldr     lr, [r0], #4
    ldr     r2, [r1, #4]
    ldr     r3, [r1, #8]
    ldr     r12, [r1, #12]
    mac_packed r4, r5, r2, lr
    mac_packed r6, r7, r3, lr
    mac_packed r8, r9, r12, lr
    ldr     r2, [r1, #16]
    ldr     r3, [r1, #20]
    ldr     r12, [r0], #4
    mac_packed r10, r11, r2, lr
    mac_packed r4, r5, r3, r12
    ldr     r2, [r1, #24]
    ldr     r3, [r1, #28]
    ldr     lr, [r1, #32]!
    mac_packed r6, r7, r2, r12
    mac_packed r8, r9, r3, r12
    mac_packed r10, r11, lr, r12
    .endm

/* Two inputs for one word of weights, or for two. */
    .macro one_word mac, a, b
    ldr     r2, [r1, #4]!
    \mac    \a, \b, r2, lr
    .endm

    .macro two_words mac, a0, b0, a1, b1
    ldr     r2, [r1, #4]
    ldr     r3, [r1, #8]!
    \mac    \a0, \b0, r2, lr
    \mac    \a1, \b1, r3, lr
    .endm

    .macro half_step mac, channels
    ldr     lr, [r0], #4
    .if \channels > 2
    two_words \mac, r4, r5, r6, r7
    .else
    one_word \mac, r4, r5
    .endif
    .if \channels > 6
    two_words \mac, r8, r9, r10, r11
    .elseif \channels > 4
    one_word \mac, r8, r9
    .endif
    .endm

    .macro dot_loop name, channels, packed
    begin   \name
    subs    r1, #4
    prepare_loop \name, 5
    enter_loop \name, ((\channels+1)/2*2)
    .rept 5
    .if \packed && (\channels > 6)
    step_of_eight
    .elseif \packed
    half_step mac_packed, \channels
    half_step mac_packed, \channels
    .else
    half_step mac_bytes, \channels
    half_step mac_bytes, \channels
    .endif
    .endr
    close_loop \name
    .endm

/* Channels A and B from their sums to bytes. r0 walks the dl_channel table; lr is the zero point. */
    .macro two_outputs a, b, count, packed, signed
    .if \count > 0
    .if \packed && (\count > 1)
    sub     \b, \b, \a
    .endif
    ldmia   r0!, {r2, r3, r12}
    add     \a, r2, \a, lsl #1
    requantise \a, r3, r12, lr, \signed
    .endif
    .if \count > 1
    ldmia   r0!, {r2, r3, r12}
    .if \packed
    add     \b, r2, \b, asr #7
    .else
    add     \b, r2, \b, lsl #1
    .endif
    requantise \b, r3, r12, lr, \signed
    .endif
    .endm

/* With r2 the group's output address and r3 the groups left. */
    .macro next_group name, out_bytes
    adds    r2, #\out_bytes
    str     r2, [sp, #OUT]
    subs    r3, #1
    str     r3, [sp, #GROUPS]
    bne     .L\name\()_group
    .endm

/* One position: `groups` groups of `channels` int8 outputs. */
    .macro dot_kernel name, channels, packed, signed
    dot_loop \name, \channels, \packed
    ldr     r0, [sp, #CHANNELS]
    ldr     lr, [sp, #ZERO_POINT]
    two_outputs r4, r5, \channels, \packed, \signed
    two_outputs r6, r7, (\channels-2), \packed, \signed
    two_outputs r8, r9, (\channels-4), \packed, \signed
    two_outputs r10, r11, (\channels-6), \packed, \signed
    ldr     r2, [sp, #OUT]
    ldr     r3, [sp, #GROUPS]
    str     r0, [sp, #CHANNELS]
    .irp n, 4, 5, 6, 7, 8, 9, 10, 11
    .if \n - 4 < \channels
    strb    r\n, [r2, #\n - 4]
    .endif
    .endr
    next_group \name, 8
    finish  \name, 5
    .endm

    .macro two_totals a, b, first, channels, packed
    .if \first + 1 < \channels
    ldr     r0, [r2, #4 * \first]
    ldr     r12, [r2, #4 * \first + 4]
    add     r0, \a
    .if \packed
    sub     \b, \b, \a
    add     r12, r12, \b, asr #8
    .else
    add     r12, \b
    .endif
    str     r0, [r2, #4 * \first]
    str     r12, [r2, #4 * \first + 4]
    .elseif \first < \channels
    ldr     r0, [r2, #4 * \first]
    add     r0, \a
    str     r0, [r2, #4 * \first]
    .endif
    .endm

/* The same, added to int32 totals. `extra` is the bytes of weights to skip after each group. */
    .macro accumulate_kernel name, channels, packed
    dot_loop \name, \channels, \packed
    ldr     r2, [sp, #OUT]
    ldr     r3, [sp, #GROUPS]
    ldr     lr, [sp, #EXTRA]
    add     r1, lr
    two_totals r4, r5, 0, \channels, \packed
    two_totals r6, r7, 2, \channels, \packed
    two_totals r8, r9, 4, \channels, \packed
    two_totals r10, r11, 6, \channels, \packed
    next_group \name, 32
    finish  \name, 5
    .endm

    .macro mac_pair a0, b0, a1, b1, weights
    smlad   \b0, \weights, r12, \b0
    smlad   \b1, \weights, lr, \b1
    sxtb16  \weights, \weights
    smlad   \a0, \weights, r12, \a0
    smlad   \a1, \weights, lr, \a1
    .endm

    .macro pair_outputs a0, b0, a1, b1, signed
    sub     \b0, \b0, \a0
    sub     \b1, \b1, \a1
    ldmia   r0!, {r2, r3, r12}
    add     \a0, r2, \a0, lsl #1
    add     \a1, r2, \a1, lsl #1
    requantise \a0, r3, r12, lr, \signed
    requantise \a1, r3, r12, lr, \signed
    ldmia   r0!, {r2, r3, r12}
    add     \b0, r2, \b0, asr #7
    add     \b1, r2, \b1, asr #7
    requantise \b0, r3, r12, lr, \signed
    requantise \b1, r3, r12, lr, \signed
    .endm

/* Two positions at once, from the same packed weights: 16 multiply-accumulates in 15 cycles.
 * The second patch lies `spacing` bytes after the first, and its output at `extra`.
 * `groups` counts half groups of four channels. r1 trails the weights by four words. */
    .macro pair_kernel name, spacing, signed
    begin   \name
    subs    r1, #16
    prepare_loop \name, 6
    enter_loop \name, 8
    .rept 12
    ldr     lr, [r0, #\spacing]
    ldr     r12, [r0], #4
    ldr     r3, [r1, #20]
    ldr     r2, [r1, #16]!
    mac_pair r4, r5, r8, r9, r2
    mac_pair r6, r7, r10, r11, r3
    .endr
    close_loop \name
    ldr     r12, [sp, #INPUT]
    ldr     r3, [sp, #GROUPS]
    ldr     r0, [sp, #CHANNELS]
    ldr     lr, [sp, #ZERO_POINT]
    subs    r1, #8              /* after a second half: on to the next group */
    lsls    r3, r3, #31
    ittt    eq                  /* after a first half: back to this group's other words */
    subeq   r2, r2, r12
    subeq   r1, r1, r2, lsl #2
    addeq   r1, #16
    pair_outputs r4, r5, r8, r9, \signed
    pair_outputs r6, r7, r10, r11, \signed
    ldr     r2, [sp, #OUT]
    ldr     r12, [sp, #EXTRA]
    ldr     r3, [sp, #GROUPS]
    str     r0, [sp, #CHANNELS]
    .irp n, 4, 5, 6, 7
    strb    r\n, [r2, #\n - 4]
    .endr
    .irp n, 8, 9, 10, 11
    strb    r\n, [r12, #\n - 8]
    .endr
    add     r12, #4
    str     r12, [sp, #EXTRA]
    next_group \name, 4
    finish  \name, 6
    .endm
