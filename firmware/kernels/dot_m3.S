/* Dot products of four channels on a core with Thumb-2 but no DSP, two products to a multiply.
 *
 * Weights and inputs are unsigned bytes, so a product fits 16 bits, and (wA + wB << 16) * x holds
 * two. One total sums the whole results and another their high halves, which leaves A.
 *
 * void four(const uint8_t *patch, int count, const uint8_t *weights, uint32_t *sums) */
#include "macros.S"
#if DL_THUMB == 2 || DL_EVERY_PATH

    .macro products_of_input x, weights
    and     r12, \weights, #0x00ff00ff
    mul     r12, r12, \x
    add     r8, r12
    add     r10, r10, r12, lsr #16
    and     \weights, r7, \weights, lsr #8
    muls    \weights, \x, \weights
    add     r11, \weights
    add     lr, lr, \weights, lsr #16
    .endm

    .macro two_inputs
    ldrb    r4, [r0, #1]
    ldr     r6, [r2, #4]
    ldrb    r3, [r0], #2
    ldr     r5, [r2], #8
    products_of_input r3, r5
    products_of_input r4, r6
    .endm

    .macro four_routine name
    routine \name
    push    {r3-r8, r10, r11, lr}
    mov     r7, #0x00ff00ff
    .irp total, r8, r10, r11, lr
    mov     \total, #0
    .endr
    lsrs    r1, r1, #1
    bcc     .L\name\()_even
    ldrb    r3, [r0], #1
    ldr     r5, [r2], #4
    products_of_input r3, r5
.L\name\()_even:                /* the first round starts part-way, so that any count fits */
    negs    r3, r1
    adds    r1, r0, r1, lsl #1
    cmp     r3, #0
    beq     .L\name\()_done
    and     r3, #7
    movw    r5, #:lower16:(.L\name\()_second - .L\name\()_loop)
    adr     r4, .L\name\()_loop
    mla     r4, r3, r5, r4
    mov     pc, r4
    .balign 4
.L\name\()_loop:
    two_inputs
.L\name\()_second:
    .rept 7
    two_inputs
    .endr
    cmp     r0, r1
    bne     .L\name\()_loop
.L\name\()_done:
    ldr     r3, [sp]
    sub     r8, r8, r10, lsl #16
    sub     r11, r11, lr, lsl #16
    str     r8, [r3]
    str     r11, [r3, #4]
    str     r10, [r3, #8]
    str     lr, [r3, #12]
    pop     {r3-r8, r10, r11, pc}
    .size   \name, . - \name
    .endm
#endif
