/* The least firmware that runs a self-test on QEMU's RISC-V board "virt". */
#include "model.h"

#define UART (*(volatile char *)0x10000000)
#define FINISHER (*(volatile uint32_t *)0x100000)

static model_state state;

static uint32_t instructions(void)
{
    uint32_t count;
    __asm__ volatile("csrr %0, minstret" : "=r"(count));
    return count;
}

void run(void)
{
    char line[MODEL_SELF_TEST_LINE_SIZE];
    const int failed = model_self_test_timed(&state, instructions, line);
    for (const char *sign = line; *sign; sign++)
        UART = *sign;
    FINISHER = failed ? 0x13333 : 0x5555;
}

__asm__(".section .vectors, \"ax\"\n.globl reset\nreset: la sp, stack_top\nj run");
