/* Prints through semihosting, and stops after the sketch's first decision. */
#include "Arduino.h"

extern char stack_top[], bss_start[], bss_end[];
Port Serial;

static void semihost(int request, const void *argument)
{
    register int r0 __asm__("r0") = request;
    register const void *r1 __asm__("r1") = argument;
    __asm__ volatile("bkpt 0xab" : "+r"(r0) : "r"(r1) : "memory");
}

/* QEMU counts no cycles. The self-test reads twice before a push and once after: 1 ms for each. */
unsigned long micros()
{
    static unsigned long readings;
    return ++readings / 3 * 1000;
}

unsigned long millis()
{
    return 0;
}

void Port::println(const char *text)
{
    semihost(4, text);
}

void Port::println(int number)
{
    const char digit[] = {' ', (char)('0' + number), 0};
    semihost(4, digit);
    semihost(0x18, (void *)0x20026);
}

extern "C" void reset()
{
    for (volatile char *byte = bss_start; byte < bss_end; byte++)
        *byte = 0;
    for (setup();;)
        loop();
}

__attribute__((section(".vectors"), used)) static const struct {
    char *stack;
    void (*handler)();
} vectors = {stack_top, reset};
