// Runs the self-test of ${name} and prints its line, to paste into deltalab. Then it classifies.
#include <${name}.h>

#ifndef ${NAME}_SAMPLE_RATE
#define ${NAME}_SAMPLE_RATE 50.0f // the model does not say: set your own
#endif

static ${name}_state state;
static uint32_t due; // when the next sample is, in microseconds

// Every core has micros(). deltalab turns the count back into time with the same factor.
static uint32_t cycles()
{
    return (uint32_t)micros() * ${NAME}_SELF_TEST_MHZ;
}

// Put your sensor here: one value for each channel, in the model's order and units.
static void read_sensor(float *values)
{
    for (int channel = 0; channel < ${NAME}_FRAME_SIZE; channel++)
        values[channel] = 0.0f;
}

void setup()
{
    Serial.begin(115200);
    while (!Serial && millis() < 5000) { // a USB port takes a moment to open
    }
    char line[${NAME}_SELF_TEST_LINE_SIZE];
    ${name}_self_test_timed(&state, cycles, line);
    Serial.println(line);

    ${name}_init(&state);
    due = micros();
}

void loop()
{
    if ((int32_t)(micros() - due) < 0)
        return; // a product would sleep here
    due += (uint32_t)(1e6f / ${NAME}_SAMPLE_RATE + 0.5f);

    static float values[${NAME}_FRAME_SIZE];
    static int8_t frame[${NAME}_FRAME_SIZE], output[${NAME}_OUTPUT_SIZE];
    read_sensor(values);
    ${name}_quantise_frame(values, frame);
    if (${name}_push(&state, frame, output))
        Serial.println(${name}_top(output));
}
