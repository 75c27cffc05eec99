/* MEAN for a CMSIS-NN build, as a plain loop: the library has no function for it. */
#pragma once
#include "requantise.h"

static void mean_of_rows(const int8_t *in, int rows, int channels, int32_t input_zero,
                         dl_factor factor, dl_range range, int8_t *out)
{
    for (int c = 0; c < channels; c++) {
        int32_t sum = -rows * input_zero;
        for (int r = 0; r < rows; r++)
            sum += in[r * channels + c];
        out[c] = dl_to_byte(dl_scale(sum, factor), range);
    }
}
