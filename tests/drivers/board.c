/* The least firmware that runs a self-test under QEMU, and reports through semihosting. */
#include "model.h"

extern char stack_top[], bss_start[], bss_end[];
static model_state state;

static void semihost(int request, const void *argument)
{
    register int r0 __asm__("r0") = request;
    register const void *r1 __asm__("r1") = argument;
    __asm__ volatile("bkpt 0xab" : "+r"(r0) : "r"(r1) : "memory");
}

static void stop(bool well)
{
    semihost(0x18, (void *)(well ? 0x20026 : 0x20023));
}

static void fault(void)
{
    semihost(4, "hard fault");
    stop(false);
}

#ifdef CYCLES_PER_PUSH /* QEMU counts no cycles. The test reads twice before a push, once after. */
static uint32_t readings;

static uint32_t clock(void)
{
    return ++readings / 3 * CYCLES_PER_PUSH;
}
#else
#define clock 0
#endif

void reset(void)
{
    char line[MODEL_SELF_TEST_LINE_SIZE];
    for (volatile char *byte = bss_start; byte < bss_end; byte++)
        *byte = 0;
    const int timed = model_self_test_timed(&state, clock, line);
    if (model_self_test() != timed)
        fault();
    semihost(4, line);
    stop(timed == 0);
}

__attribute__((section(".vectors"), used)) static const struct {
    char *stack;
    void (*handlers[3])(void);
} vectors = {stack_top, {reset, fault, fault}};
