/* Frames in, decisions out. Each buffer is its own allocation and starts at an odd address. */
#include "model.h"

#include <stdio.h>
#include <stdlib.h>

int main(void)
{
    model_state *state = malloc(sizeof *state);
    int8_t *frame = malloc(MODEL_FRAME_SIZE + 1), *output = malloc(MODEL_OUTPUT_SIZE + 1);
    model_init(state);
    while (fread(frame + 1, MODEL_FRAME_SIZE, 1, stdin)) {
        if (model_push(state, frame + 1, output + 1))
            fwrite(output + 1, MODEL_OUTPUT_SIZE, 1, stdout);
    }
    free(state), free(frame), free(output);
    return 0;
}
