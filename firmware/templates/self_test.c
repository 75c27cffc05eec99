/* ${name}: a test of this build against the model's own outputs.
 * ${mark}
 *
 * It streams a generated signal, and sums up every output byte. The tensor before a final softmax
 * is in the sum too, since a saturated softmax would hide a fault.
 */
#include "${name}.h"

#include <stddef.h>

enum {
    TIMED = ${timed}, /* decisions, after the first */
    STRETCH = ${stretch}, /* samples, after which the signal changes its character */
    LOGITS = ${logits} /* bytes */
};

#define SAMPLES (${NAME}_WINDOW + (uint32_t)TIMED * ${NAME}_STRIDE)
#define SEED ${seed}u
#define EXPECTED ${expected}u /* from ${reference} */

/* Where in the state each decision leaves its logits. The places repeat. */
static const uint32_t logits_at[] = {${places}};

static uint32_t mix(uint32_t x)
{
    x = (x ^ x >> 16) * 0x9e3779b1u;
    x = (x ^ x >> 15) * 0x85ebca6bu;
    return x ^ x >> 13;
}

/* A triangle wave and noise, at a level, offset and pitch that change with each stretch. */
static int8_t signal_at(uint32_t sample, uint32_t channel)
{
    const uint32_t stretch = mix(SEED + sample / STRETCH), own = mix(stretch + channel);
    const uint32_t phase = (sample * (1 + (own >> 8 & 255) / (1 + (own >> 16 & 15))) + own) & 255;
    const int32_t wave = (int32_t)(phase < 128 ? phase : 255 - phase) - 64;
    const int32_t noise = (int32_t)(mix(own + sample) & 127) - 64;
    const int32_t swing = (2 * wave + noise) * (1 << (stretch & 3)) / 8;
    const int32_t rest = stretch & 4 ? ${NAME}_INPUT_ZERO_POINT : 0;
    const int32_t value = rest + (int32_t)(own >> 26) - 32 + swing;
    return (int8_t)(value < -128 ? -128 : value > 127 ? 127 : value);
}

static uint32_t add_up(uint32_t sum, const int8_t *bytes, size_t count)
{
    while (count--)
        sum = mix(sum + 1 + (uint8_t)*bytes++);
    return sum;
}

static uint32_t no_clock(void)
{
    return 0;
}

#if defined(__ARM_ARCH_PROFILE) && __ARM_ARCH_PROFILE == 'M' && defined(__ARM_ARCH_ISA_THUMB)
#if defined(__ARM_FEATURE_DSP)
#define INSTRUCTION_SET 3
#else
#define INSTRUCTION_SET __ARM_ARCH_ISA_THUMB
#endif
#elif defined(__riscv)
#define INSTRUCTION_SET 4
#elif defined(__XTENSA__)
#define INSTRUCTION_SET 5
#else
#define INSTRUCTION_SET 0 /* such as a PC */
#endif

/* Times from another kind of core say nothing of the part that this was exported for. */
#if INSTRUCTION_SET == 0 || INSTRUCTION_SET == ${instruction_set}
#define PLAN " plan=${fingerprint}"
#else
#define PLAN " plan=" "${other_core}"
#endif

#if INSTRUCTION_SET == 2 || INSTRUCTION_SET == 3 /* Armv7-M, and the mainline of Armv8-M */
#define REGISTER(address) (*(volatile uint32_t *)(address))

static uint32_t dwt_cycles(void)
{
    return REGISTER(0xe0001004);
}

static ${name}_test_clock *own_clock(void)
{
    REGISTER(0xe000edfc) |= 1u << 24; /* DEMCR.TRCENA */
    if (REGISTER(0xe0001fb4) & 1)     /* DWT_LSR: there is a lock, as on the M7 */
        REGISTER(0xe0001fb0) = 0xc5acce55u;
    REGISTER(0xe0001000) |= 1; /* DWT_CTRL.CYCCNTENA */
    return dwt_cycles;
}
#else
static ${name}_test_clock *own_clock(void)
{
    return no_clock;
}
#endif

static char *put_text(char *end, const char *text)
{
    while ((*end = *text++) != 0)
        end++;
    return end;
}

static char *put_number(char *end, uint32_t number)
{
    if (number > 9)
        end = put_number(end, number / 10);
    *end = (char)('0' + number % 10);
    return end + 1;
}

static void put_line(char *line, bool ok, uint32_t decision, uint32_t worst)
{
    line = put_text(line, ok ? "self-test ok" : "self-test FAILED");
    line = put_text(line, PLAN " stride=${stride} decision=");
    line = put_text(put_number(line, decision), " mean=");
    line = put_text(put_number(line, decision / ${NAME}_STRIDE), " worst=");
    put_text(put_number(line, worst), " cycles");
}

int ${name}_self_test_timed(${name}_state *state, ${name}_test_clock *now, char *line)
{
    int8_t frame[${NAME}_FRAME_SIZE], output[${NAME}_OUTPUT_SIZE];
    uint32_t sum = 0, decisions = 0, worst = 0;
    uint64_t total = 0;
    if (!now)
        now = own_clock();
    ${name}_init(state);
    for (uint32_t sample = 0; sample < SAMPLES; sample++) {
        for (uint32_t channel = 0; channel < ${NAME}_FRAME_SIZE; channel++)
            frame[channel] = signal_at(sample, channel);
        const uint32_t before = now(), start = now();
        const bool decided = ${name}_push(state, frame, output);
        const uint32_t taken = now() - start, reading = start - before;
        const uint32_t cycles = taken > reading ? taken - reading : 0;
        if (sample >= ${NAME}_WINDOW) {
            total += cycles;
            worst = cycles > worst ? cycles : worst;
        }
        if (decided) {
            const uint32_t at = logits_at[decisions++ % (sizeof logits_at / sizeof *logits_at)];
            sum = add_up(sum + sample, output, sizeof output);
            sum = add_up(sum, (const int8_t *)state + at, LOGITS);
        }
    }
    if (line)
        put_line(line, sum == EXPECTED, (uint32_t)(total / TIMED), worst);
    return sum != EXPECTED;
}

int ${name}_self_test(void)
{
    ${name}_state state;
    return ${name}_self_test_timed(&state, no_clock, NULL);
}
