/* ${name}: ${summary}
 * ${mark}
 *
 *     static ${name}_state state;
 *     int8_t output[${NAME}_OUTPUT_SIZE];
 *
 *     ${name}_init(&state);
 *     for (;;) {
 *         const int8_t *frame = next_sample();
 *         if (${name}_push(&state, frame, output))
 *             act_on(output);
 *     }
 *
 * Compile every .c and .S file of this folder, with -O2.${notes}
 */
#ifndef ${NAME}_H_INCLUDED
#define ${NAME}_H_INCLUDED

#include <stdbool.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

/* Decision k covers samples k * STRIDE up to, but not including, k * STRIDE + WINDOW. */
#define ${NAME}_WINDOW ${window}
#define ${NAME}_STRIDE ${stride}
#define ${NAME}_FRAME_SIZE ${frame_size}
#define ${NAME}_OUTPUT_SIZE ${output_size}

/* real value = SCALE * (byte - ZERO_POINT) */
#define ${NAME}_INPUT_SCALE ${input_scale}
#define ${NAME}_INPUT_ZERO_POINT (${input_zero})
#define ${NAME}_OUTPUT_SCALE ${output_scale}
#define ${NAME}_OUTPUT_ZERO_POINT (${output_zero})

/* All the memory of one stream, ${state_bytes} bytes. Its members are private. */
typedef struct {
${members}
} ${name}_state;

/* Starts a stream. Call it first, and again after a gap in the signal. */
void ${name}_init(${name}_state *state);

/* Takes one sample of FRAME_SIZE bytes. Returns true if that completed a window, and then has
 * written OUTPUT_SIZE bytes to `output`. Neither pointer needs any alignment. */
bool ${name}_push(${name}_state *state, const int8_t *frame, int8_t *output);

#ifdef __cplusplus
}
#endif

#endif
