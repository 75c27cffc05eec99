/* dot_m3.S for a core without Thumb-2, at under four cycles a multiply-accumulate, together with
 * what becomes of the sums. One call does a position's channels in fours, and returns its excess.
 *
 * uint32_t rows(patch, weights, channels, out, out_end, count, skip)
 *
 * `skip` is the bytes of weights to pass over after each four. The sums are r7, r10, r8 and r11,
 * since ADD can reach high registers. All routines share one loop, and so one section. */
#include "macros.S"
#if DL_THUMB == 1 || DL_EVERY_PATH

    .equ ROWS_ENTRY, 0  /* into the loop, whose first round starts part-way */
    .equ ROWS_ODD, 4    /* 4 if that is at the second of two inputs */
    .equ ROWS_START, 8  /* minus the excess */
    .equ ROWS_PATCH, 24 /* this and the next three are the arguments in registers */
    .equ ROWS_CHANNELS, 32
    .equ ROWS_OUT, 36
    .equ ROWS_END, 60
    .equ ROWS_COUNT, 64
    .equ ROWS_SKIP, 68

/* r2 is the mask of the even bytes. */
    .macro two_products operands, whole, high
    ands    \operands, r2
    muls    \operands, r3, \operands
    add     \whole, \operands
    lsrs    \operands, \operands, #16
    add     \high, \operands
    .endm

    .macro four_products at, weights
    ldrb    r3, [r0, #\at]
    lsrs    r4, \weights, #8
    two_products \weights, r7, r8
    two_products r4, r10, r11
    .endm

    .macro shared_rows
.Lrows_enter:
    ldr     r4, [sp, #ROWS_COUNT]
    adds    r5, r0, r4
    mov     r12, r5
    negs    r4, r4
    movs    r5, #15
    ands    r4, r5              /* the inputs that the first round leaves out */
    subs    r0, r0, r4
    str     r0, [sp, #ROWS_PATCH]
    movs    r6, #25             /* two inputs are 50 bytes of code, and the first of them 26 */
    muls    r6, r4, r6
    movs    r5, #1
    ands    r5, r4
    adr     r7, .Lrows_loop
    adds    r6, r6, r5
    adds    r6, r6, r7
    adds    r6, #1
    lsls    r5, r5, #2
    str     r5, [sp, #ROWS_ODD]
    str     r6, [sp, #ROWS_ENTRY]
    movs    r7, #0
    lsls    r4, r4, #2
    add     pc, r4
    nop
.Lrows_excess:
    .irp at, 0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15
    ldrb    r5, [r0, #\at]
    subs    r7, r7, r5
    .endr
    adds    r0, #16
    cmp     r0, r12
    bne     .Lrows_excess
    lsls    r7, r7, #7
    str     r7, [sp, #ROWS_START]
    bx      lr

    .balign 4
.Lrows_loop:
    .irp at, 0, 2, 4, 6, 8, 10, 12, 14
    ldmia   r1!, {r5, r6}
    four_products \at, r5
    four_products (\at+1), r6
    .endr
    adds    r0, #16
    cmp     r0, r12
    beq     1f
    b       .Lrows_loop
1:  bx      lr
    .endm

/* r0 becomes r0 * r3 / 2^31, rounded. With the low half of r0 signed, the middle products fit one
 * word together if r0 is within 2^30. */
    .macro high_product
    sxth    r5, r0
    subs    r0, r0, r5
    asrs    r0, r0, #16
    uxth    r6, r3
    lsrs    r3, r3, #16
    movs    r7, r5
    muls    r7, r6, r7
    asrs    r7, r7, #16
    muls    r5, r3, r5
    muls    r6, r0, r6
    muls    r0, r3, r0
    adds    r5, r5, r6
    adds    r5, r5, r7
    asrs    r5, r5, #15
    adcs    r5, r0
    adds    r0, r0, r5
    .endm

/* r1 walks the dl_channels. An output is `zero` to `span` above `low`, or else an int16. */
    .macro rows_output sum, at, mode, zero, span, low
    .if \mode == TOTALS
    ldr     r0, [r2, #4 * \at]
    add     r0, \sum
    str     r0, [r2, #4 * \at]
    .exitm
    .endif
    ldmia   r1!, {r0, r3, r4}
    add     r0, \sum
    .if \mode == AMPLIFIED
    cmp     r4, #0
    blt     1f
    lsls    r0, r4
1:
    .endif
    high_product
    movs    r5, #\zero
    negs    r4, r4
    .if \mode == AMPLIFIED
    bgt     1f
    adds    r0, r0, r5
    b       2f
1:
    .endif
    .if \mode != RECTIFIED      /* halves go away from zero */
    asrs    r6, r0, #31
    adds    r0, r0, r6
    .endif
    asrs    r0, r4
    adcs    r0, r5
2:
    .if \span > 255
    sxth    r5, r0
    cmp     r5, r0
    beq     1f
    asrs    r0, r0, #31
    movs    r5, #1
    lsls    r5, r5, #15
    subs    r5, #1
    eors    r0, r5
1:  strh    r0, [r2, #2 * \at]
    .else
    cmp     r0, #\span
    bls     1f
    asrs    r0, r0, #31
    mvns    r0, r0
    .if \span < 255
    movs    r5, #\span
    ands    r0, r5
    .endif
1:  adds    r0, #\low
    strb    r0, [r2, #\at]
    .endif
    .endm

    .macro rows_routine name, mode, zero, span, low
    routine \name, .text.dl_rows
    push    {r0-r7, lr}
    mov     r4, r8
    mov     r5, r10
    mov     r6, r11
    push    {r4-r6}
    sub     sp, #12
    bl      .Lrows_enter
.L\name\()_four:
    mov     r8, r7
    mov     r11, r7
    lsls    r0, r7, #16
    adds    r7, r7, r0
    mov     r10, r7
    movs    r2, #255
    lsls    r2, r2, #16
    adds    r2, #255
    ldr     r0, [sp, #ROWS_PATCH]
    ldr     r6, [r1]
    ldr     r3, [sp, #ROWS_ODD]
    adds    r1, r1, r3
    ldr     r3, [sp, #ROWS_ENTRY]
    blx     r3
    mov     lr, r1
    mov     r0, r8
    lsls    r0, r0, #16
    subs    r7, r7, r0
    mov     r0, r11
    lsls    r0, r0, #16
    negs    r0, r0
    add     r10, r0
    .if \mode != TOTALS
    ldr     r1, [sp, #ROWS_CHANNELS]
    .endif
    ldr     r2, [sp, #ROWS_OUT]
    rows_output r7, 0, \mode, \zero, \span, \low
    rows_output r10, 1, \mode, \zero, \span, \low
    rows_output r8, 2, \mode, \zero, \span, \low
    rows_output r11, 3, \mode, \zero, \span, \low
    .if \mode == TOTALS
    adds    r2, #16
    .elseif \span > 255
    adds    r2, #8
    .else
    adds    r2, #4
    .endif
    ldr     r7, [sp, #ROWS_START]
    ldr     r0, [sp, #ROWS_END]
    cmp     r2, r0
    beq     .L\name\()_done
    str     r2, [sp, #ROWS_OUT]
    .if \mode != TOTALS
    str     r1, [sp, #ROWS_CHANNELS]
    .endif
    ldr     r1, [sp, #ROWS_SKIP]
    add     r1, lr
    b       .L\name\()_four
.L\name\()_done:
    negs    r0, r7
    add     sp, #12
    pop     {r4-r6}
    mov     r8, r4
    mov     r10, r5
    mov     r11, r6
    add     sp, #16
    pop     {r4-r7, pc}
    .ifndef .Lrows_shared
    .set .Lrows_shared, 1
    shared_rows
    .endif
    .size   \name, . - \name
    .endm
#endif
