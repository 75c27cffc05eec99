/* Depthwise convolution of up to six columns along time, with two taps to a multiply.
 *
 * `input` is rows of `size` channels, each row two columns zipped: a word is two channels of the
 * first, then of the second. The outputs replace them in the same form. A channel's weights are its
 * bias, its taps with each four in the order 0, 2, 1, 3, and its multiplier and divisor.
 * r4 to r9 are the sums. Three rows' inputs take turns in r10 to r12, and taps in r2 and r3. */
#include "macros.S"
#if DL_DSP || DL_EVERY_PATH

    .equ ZIPPED_END, FIFTH
    .equ ZIPPED_ZERO, FIFTH + 4

/* An output that starts at a row's second column takes the taps `shifted` by one, and crosswise. */
    .macro zipped_product output, sum, row, x, step, taps, shifted
    .set .Lstart, \output * .Lstride
    .if (\output >= .Loutputs) || (.Lstart / 2 != \row)
    .elseif (.Lstart % 2) && (\step == 0)
    smlatb  \sum, \x, \taps, r9
    .elseif .Lstart % 2
    smladx  \sum, \x, \shifted, \sum
    .elseif \step == 0
    smlad   \sum, \x, \taps, r9
    .elseif 2 * \step < .Ltaps
    smlad   \sum, \x, \taps, \sum
    .endif
    .endm

/* The first step loads every row, and later ones the newest. */
    .macro zipped_row row, x, step, loads
    .if (\row + 1 != .Lrows) && (\step || \row >= .Lrows)
    .elseif \loads
    ldr     \x, [r0, #2 * .Lsize * (\step + \row)]
    .else
    sxtb16  \x, \x, ror #8 * .Lchannel
    .endif
    .endm

    .macro zipped_products row, x, step, taps, shifted
    .irp n, 4, 5, 6, 7, 8, 9
    zipped_product (\n-4), r\n, \row, \x, \step, \taps, \shifted
    .endr
    .endm

/* Two more taps for every output. */
    .macro zipped_step step, x0, x1, x2, taps, earlier
    .if 2 * \step < (.Ltaps + 2 - .Lstride)
    .if \step % 2 == 0
    ldr     lr, [r1], #4
    .endif
    .irp loads, 1, 0
    zipped_row 0, \x0, \step, \loads
    zipped_row 1, \x1, \step, \loads
    zipped_row 2, \x2, \step, \loads
    .endr
    sxtb16  \taps, lr, ror #8 * (\step % 2)
    .if \step && (.Lstride == 1)
    pkhbt   \earlier, \taps, \earlier
    .endif
    zipped_products 0, \x0, \step, \taps, \earlier
    zipped_products 1, \x1, \step, \taps, \earlier
    zipped_products 2, \x2, \step, \taps, \earlier
    .endif
    .endm

    .macro zipped_channel channel, mode
    .set .Lchannel, \channel
    ldr     r9, [r1], #4
    zipped_step 0, r10, r11, r12, r2, r3
    zipped_step 1, r11, r12, r10, r3, r2
    zipped_step 2, r12, r10, r11, r2, r3
    zipped_step 3, r10, r11, r12, r3, r2
    zipped_step 4, r11, r12, r10, r2, r3
    zipped_step 5, r12, r10, r11, r3, r2
    zipped_step 6, r10, r11, r12, r2, r3
    ldr     r3, [r1, #4]
    ldr     r2, [r1], #8
    load_zero lr, ZIPPED_ZERO, \mode
    .if \channel
    ldr     r12, [sp, #ZIPPED_END]
    .endif
    .irp n, 4, 5, 6, 7, 8, 9
    .if \n - 4 < .Loutputs
    requantise r\n, r2, r3, lr, \mode
    strb    r\n, [r0, #(\n - 4) / 2 * 2 * .Lsize + \n % 2 * 2 + \channel]
    .endif
    .endr
    .endm

    .macro zipped_routine name, taps, stride, outputs, size, mode
    .set .Ltaps, \taps
    .set .Lstride, \stride
    .set .Loutputs, \outputs
    .set .Lsize, \size
    .set .Lrows, (\outputs - 1) * \stride / 2 + 1
    begin   \name
.L\name\()_channels:
    zipped_channel 0, \mode
    zipped_channel 1, \mode
    adds    r0, #4
    cmp     r0, r12
    bne     .L\name\()_channels
    finish  \name
    .endm
#endif
