/* Depthwise convolution at one position, four channels to a group and two taps to a multiply.
 *
 * `input` points to one pointer for each tap. A group's weights are its four biases, a word for
 * each tap, and a multiplier and a divisor for each channel. Two taps' words are interleaved:
 * channels 0 and 1 of both, then channels 2 and 3. Outputs lie `multiplier` bytes apart.
 * r4 to r7 are the sums, and r8 is the offset within a tap, which starts at `channels`. */
#include "macros.S"
#if DL_DSP || DL_EVERY_PATH

    .equ LAST_OFFSET, FIFTH
    .equ OUTPUT_ZERO, FIFTH + 4

    .macro two_channels even, odd, x, weights
    sxtb16  r9, \x
    sxtb16  lr, \weights
    smlad   \even, r9, lr, \even
    sxtb16  \x, \x, ror #8
    sxtb16  \weights, \weights, ror #8
    smlad   \odd, \x, \weights, \odd
    .endm

    .macro two_taps first
    ldr     r2, [r0, #4 * \first]
    ldr     r10, [r0, #4 * \first + 4]
    ldr     r12, [r1, #4]
    ldr     r11, [r1], #8
    ldr     r9, [r2, r8]
    ldr     r10, [r10, r8]
    pkhbt   r2, r9, r10, lsl #16
    pkhtb   r10, r10, r9, asr #16
    two_channels r4, r5, r2, r11
    two_channels r6, r7, r10, r12
    .endm

    .macro one_tap pointer
    ldr     r2, [r0, #4 * \pointer]
    ldr     r11, [r1], #4
    ldr     r10, [r2, r8]
    sxtb16  lr, r11
    sxtb16  r11, r11, ror #8
    sxtb16  r12, r10
    sxtb16  r10, r10, ror #8
    smlabb  r4, r12, lr, r4
    smlabb  r5, r10, r11, r5
    smlatt  r6, r12, lr, r6
    smlatt  r7, r10, r11, r7
    .endm

    .macro some_taps count
    .irp n, 0, 2, 4, 6, 8, 10, 12, 14
    .if \n + 1 < \count
    two_taps \n
    .elseif \n < \count
    one_tap \n
    .endif
    .endr
    .endm

    .macro four_words a, b, c, d
    ldr     \d, [r1, #12]
    ldr     \c, [r1, #8]
    ldr     \b, [r1, #4]
    ldr     \a, [r1], #16
    .endm

    .macro two_channels_out first, second, multiplier, mode
    four_words r9, r10, r11, r12
    requantise \first, r9, r10, lr, \mode
    strb    \first, [r3], #\multiplier
    requantise \second, r11, r12, lr, \mode
    strb    \second, [r3], #\multiplier
    .endm

    .macro depthwise_routine name, taps, multiplier, mode
    begin   \name
    mov     r8, r2
    .if \taps > 16
    movw    r10, #(\taps - 1) / 8 * 32
    add     r10, r0
    str     r10, [sp, #SPARE]
    .endif
.L\name\()_group:
    four_words r4, r5, r6, r7
    .if \taps <= 16
    some_taps \taps
    .else                       /* a loop, to stay within the instruction cache */
.L\name\()_loop:
    some_taps 8
    ldr     r10, [sp, #SPARE]
    adds    r0, #32
    cmp     r0, r10
    bne     .L\name\()_loop
    some_taps ((\taps-1)%8+1)
    ldr     r0, [sp, #INPUT]
    .endif
    load_zero lr, OUTPUT_ZERO, \mode
    ldr     r2, [sp, #LAST_OFFSET]
    two_channels_out r4, r5, \multiplier, \mode
    two_channels_out r6, r7, \multiplier, \mode
    cmp     r8, r2
    add     r8, r8, #4
    bne     .L\name\()_group
    finish  \name
    .endm
#endif
