/* What the example sketch may use. Every Arduino core has these. */
#pragma once
#include <stdint.h>

unsigned long micros();
unsigned long millis();
void setup();
void loop();

struct Port {
    void begin(unsigned long) {}
    explicit operator bool() { return true; }
    void println(const char *text);
    void println(int number);
};
extern Port Serial;
