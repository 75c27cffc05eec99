/* Depthwise convolution over a strip of up to five positions along the second axis, one channel
 * at a time. Each input and each weight is loaded once for the strip, and padding is left out.
 *
 * `input` points to one pointer for each row (time tap), and `channels` is the offset in a row of
 * the strip's first real pixel. Tap j of position p reads pixel p * stride + j - `before`, if that
 * is one of the strip's `pixels`. A channel's weights are its bias, each row's taps 0, 1, 1, 2, and
 * its multiplier and divisor. With `pads`, the biases of the first and the last position come
 * before them. r4 to r8 are the sums, and r3 walks the outputs. Two pixels go to a multiply. */
#include "macros.S"
#if DL_DSP || DL_EVERY_PATH

    .equ STRIP_END, FIFTH
    .equ STRIP_ZERO, FIFTH + 4

/* A sum that has not started takes its bias from the position that is last to start with it. */
    .macro strip_mac op, sum, x, taps
    .irp n, 4, 5, 6, 7, 8
    .if \n == .Lfrom_\sum
    \op     \sum, \x, \taps, r\n
    .endif
    .endr
    .endm

/* `x` holds `count` pixels from `pixel` on. r12 is taps 0 and 1 of the row, and r9 taps 1 and 2. */
    .macro strip_position n, x, pixel, count
    .set .Ltap, \pixel + .Lbefore - (\n - 4) * .Lstride
    .if (\n - 4 < .Lpositions) && (.Ltap + \count > 0) && (.Ltap < .Lkernel)
    .if .Ltap < 0
    strip_mac smlatb, r\n, \x, r12
    .elseif .Ltap == 2
    strip_mac smlabt, r\n, \x, r9
    .elseif (.Ltap == 0) && (\count == 2)
    strip_mac smlad, r\n, \x, r12
    .elseif .Ltap == 0
    strip_mac smlabb, r\n, \x, r12
    .elseif (.Lkernel == 3) && (\count == 2)
    strip_mac smlad, r\n, \x, r9
    .else
    strip_mac smlabt, r\n, \x, r12
    .endif
    .set .Lfrom_r\n, \n
    .endif
    .endm

    .macro strip_pixels x, pixel, most
    .irp n, 4, 5, 6, 7, 8
    .if (\most == 2) && (\pixel + 1 < .Lpixels)
    strip_position \n, \x, \pixel, 2
    .elseif \pixel < .Lpixels
    strip_position \n, \x, \pixel, 1
    .endif
    .endr
    .endm

    .macro strip_join x, next, pixel
    .if \pixel + 1 < .Lpixels
    pkhbt   \x, \x, \next, lsl #16
    .endif
    .endm

    .macro strip_load x, pixel
    .if \pixel < .Lpixels
    ldrsb   \x, [r0, #\pixel * .Linputs]
    .endif
    .endm

/* On the stack, a row is its distance from the outputs, or with one input for all channels its
 * address. The next is loaded with the last pixels. */
    .macro strip_next_row row, rows, first, end
    .if (\first < .Lpixels) && (.Lpixels <= \end)
    ldr     r0, [sp, #4 * ((\row + 1) % \rows)]
    .endif
    .endm

    .macro strip_row row, rows
    ldr     r9, [r1, #.Ltaps + 4 * \row]
    strip_load r2, 0
    strip_load r12, 1
    strip_load lr, 2
    strip_load r11, 3
    strip_load r10, 4
    strip_next_row \row, \rows, 0, 5
    strip_join r2, r12, 0
    strip_join lr, r11, 2
    sxtb16  r12, r9
    .if .Lkernel == 3
    sxtb16  r9, r9, ror #8
    .endif
    strip_pixels r2, 0, 2
    strip_pixels lr, 2, 2
    strip_pixels r10, 4, 1
    .irp pixel, 5, 9
    strip_load r2, \pixel
    strip_load r10, (\pixel+1)
    strip_load lr, (\pixel+2)
    strip_load r11, (\pixel+3)
    strip_next_row \row, \rows, \pixel, (\pixel+4)
    strip_join r2, r10, \pixel
    strip_join lr, r11, (\pixel+2)
    strip_pixels r2, \pixel, 2
    strip_pixels lr, (\pixel+2), 2
    .endr
    .if (.Linputs > 1) && (\row + 1 < \rows)
    add     r0, r3
    .endif
    .endm

    .macro strip_routine name, rows, kernel, stride, before, pixels, positions, inputs, size, pads, mode
    .set .Lkernel, \kernel
    .set .Lstride, \stride
    .set .Lbefore, \before
    .set .Lpixels, \pixels
    .set .Lpositions, \positions
    .set .Linputs, \inputs
    .set .Lafter, (\positions - 1) * \stride + \kernel - \before - \pixels
    .set .Ltaps, 4 + 8 * \pads
    .set .Lfactors, .Ltaps + 4 * \rows
    .set .Lholder, 3 + \positions - .Lafter
    begin   \name
    .if \inputs > 1
    subs    r2, r2, r3
    .endif
    .irp row, 3, 2, 1, 0
    .if \row < \rows
    ldr     r4, [r0, #4 * \row]
    add     r4, r2
    str     r4, [sp, #4 * \row]
    .endif
    .endr
    mov     r0, r4
.L\name\()_channel:
    .if \inputs > 1
    add     r0, r3
    .endif
    .irp n, 4, 5, 6, 7, 8
    .set .Lfrom_r\n, \n
    .if (\n == 4) && \before
    ldr     r4, [r1]
    .elseif (\n - 3 == \positions) && (.Lafter > 0)
    ldr     r\n, [r1, #4]
    .elseif \n == .Lholder
    ldr     r\n, [r1, #8 * \pads]
    .else
    .set .Lfrom_r\n, .Lholder
    .endif
    .endr
    .irp row, 0, 1, 2, 3
    .if \row < \rows
    strip_row \row, \rows
    .endif
    .endr
    ldr     r9, [r1, #.Lfactors]
    ldr     r10, [r1, #.Lfactors + 4]
    load_zero r11, STRIP_ZERO, \mode
    ldr     r2, [sp, #STRIP_END]
    adds    r1, #.Lfactors + 8
    .irp n, 8, 7, 6, 5, 4
    .if \n - 4 < \positions
    requantise r\n, r9, r10, r11, \mode
    .if \n > 4
    strb    r\n, [r3, #(\n - 4) * \size]
    .endif
    .endif
    .endr
    strb    r4, [r3], #1
    cmp     r3, r2
    bne     .L\name\()_channel
    finish  \name
    .endm
#endif
