// Two instances of one model, the second on the inverted signal, and another model.
#include "first.h"
#include "second.h"

#include <cstdio>

int main()
{
    static first_state a, b;
    static second_state c;
    int8_t frame[FIRST_FRAME_SIZE], inverted[FIRST_FRAME_SIZE], outputs[3][FIRST_OUTPUT_SIZE];
    first_init(&a), first_init(&b), second_init(&c);
    while (std::fread(frame, sizeof frame, 1, stdin)) {
        for (int i = 0; i < FIRST_FRAME_SIZE; i++)
            inverted[i] = static_cast<int8_t>(~frame[i]);
        const int decided = first_push(&a, frame, outputs[0]) +
                            first_push(&b, inverted, outputs[1]) + second_push(&c, frame, outputs[2]);
        if (decided == 3)
            std::fwrite(outputs, sizeof outputs, 1, stdout);
    }
}
