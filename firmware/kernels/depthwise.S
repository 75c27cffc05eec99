/* Depthwise convolution, four channels to a group, at three cycles a multiply-accumulate.
 *
 * `input` points to one pointer for each tap, and `extra` is the first group's offset within a
 * tap. A word of weights is one tap of a group. Outputs lie `multiplier` bytes apart.
 * r4 to r7 are the sums, r8 is the offset and r9 the zero point. */
#include "macros.S"

    .macro depthwise_tap pointer, first
    ldr     r10, [r0, #4 * \pointer]
    ldr     r11, [r1], #4
    ldr     r10, [r10, r8]
    sxtb16  lr, r11
    sxtb16  r11, r11, ror #8
    sxtb16  r12, r10
    sxtb16  r10, r10, ror #8
    .if \first
    smulbb  r4, r12, lr
    smulbb  r5, r10, r11
    smultt  r6, r12, lr
    smultt  r7, r10, r11
    .else
    smlabb  r4, r12, lr, r4
    smlabb  r5, r10, r11, r5
    smlatt  r6, r12, lr, r6
    smlatt  r7, r10, r11, r7
    .endif
    .endm

    .macro depthwise_taps count, first
    .irp n, 0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15
    .if \n < \count
    depthwise_tap \n, (\first&&(\n==0))
    .endif
    .endr
    .endm

    .macro depthwise_kernel name, taps, multiplier, signed
    begin   \name
    ldr     r10, [sp, #GROUPS]
    ldr     r8, [sp, #EXTRA]
    ldr     r9, [sp, #ZERO_POINT]
    add     r10, r8, r10, lsl #2
    str     r10, [sp, #GROUPS]  /* now the offset to stop at */
    .if \taps > 16
    movw    r10, #4 * \taps
    add     r10, r0
    str     r10, [sp, #SPARE]
    .endif
.L\name\()_group:
    .if \taps <= 16
    depthwise_taps \taps, 1
    .else                       /* a loop, to stay within the instruction cache */
    depthwise_taps ((\taps-1)%8+1), 1
    adds    r0, #4 * ((\taps - 1) % 8 + 1)
.L\name\()_loop:
    depthwise_taps 8, 0
    ldr     r10, [sp, #SPARE]
    adds    r0, #32
    cmp     r0, r10
    bne     .L\name\()_loop
    ldr     r0, [sp, #INPUT]
    .endif
    .irp n, 4, 5, 6, 7
    ldmia   r2!, {r10, r11, r12}
    add     r\n, r10, r\n, lsl #1
    requantise r\n, r11, r12, r9, \signed
    strb    r\n, [r3], #\multiplier
    .endr
    ldr     r10, [sp, #GROUPS]
    add     r8, #4
    cmp     r8, r10
    bne     .L\name\()_group
    leave
    .size   \name, . - \name
    .endm
