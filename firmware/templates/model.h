/* ${name}: ${summary}
 * ${mark}
 * The model's SHA-256: ${digest}
 *
 *     static ${name}_state state;
 *     int8_t frame[${NAME}_FRAME_SIZE], output[${NAME}_OUTPUT_SIZE];
 *
 *     ${name}_init(&state);
 *     for (;;) {
 *         ${name}_quantise_frame(next_sample(), frame);
 *         if (${name}_push(&state, frame, output))
 *             act_on(${name}_top(output));
 *     }
 *
 * Compile every .c and .S file of this folder, with -O2 and the same options for both.${notes}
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
${about_signal}
/* real value = SCALE * (byte - ZERO_POINT) */
#define ${NAME}_INPUT_SCALE ${input_scale}
#define ${NAME}_INPUT_ZERO_POINT (${input_zero})
#define ${NAME}_OUTPUT_SCALE ${output_scale}
#define ${NAME}_OUTPUT_ZERO_POINT (${output_zero})
${about_ranges}${about_outputs}
/* All the memory of one stream, ${state_bytes} bytes. Its members are private. */
typedef struct {
${members}
} ${name}_state;

/* The stack to leave for a push, with optimisation on. A build with -O0 can take 2 KB more. */
#define ${NAME}_STACK_BYTES ${stack_bytes}

/* A value as an input byte, rounded and clamped as the model's own QUANTIZE would. */
static inline int8_t ${quantise}(float value)
{
    const float exact = value / ${NAME}_INPUT_SCALE;
    const float steps = exact > 256.0f ? 256.0f : exact > -256.0f ? exact : -256.0f;
    const int whole = (int)steps;
    const float rest = steps - (float)whole;
    const int byte = whole + (rest >= 0.5f) - (rest <= -0.5f) + ${NAME}_INPUT_ZERO_POINT;
    return (int8_t)(byte > 127 ? 127 : byte < -128 ? -128 : byte);
}

/* One sample of FRAME_SIZE real values as a frame. */
static inline void ${name}_quantise_frame(const float *values, int8_t *frame)
{
${quantise_frame}
}

/* The real value of output[index]. */
static inline float ${name}_output_value(const int8_t *output, int index)
{
${output_value}
}

/* ${about_top} */
static inline int ${name}_top(const int8_t *output)
{
${top}
}

/* Starts a stream. Call it first, and again after a gap in the signal. */
void ${name}_init(${name}_state *state);

/* Takes one sample of FRAME_SIZE bytes. Returns true if that completed a window, and then has
 * written OUTPUT_SIZE bytes to `output`. Neither pointer needs any alignment. */
bool ${name}_push(${name}_state *state, const int8_t *frame, int8_t *output);

#ifdef __cplusplus
}
#endif

#endif
