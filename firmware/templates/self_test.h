/* Streams a test signal, and returns 0 if every byte is right. It keeps a state on the stack. */
int ${name}_self_test(void);

/* Counts the CPU's cycles upwards, and wraps at 2^32. */
typedef uint32_t ${name}_test_clock(void);
/* Of the part that this was exported for. A timer's microseconds times this serve as cycles. */
#define ${NAME}_SELF_TEST_MHZ ${mhz}u

/* The same test, in your own state, which needs ${name}_init again afterwards. It times the pushes
 * with `now` or, if that is NULL, with the DWT counter where the core has one. Unless `line` is
 * NULL, it writes there the text to paste into deltalab. */
#define ${NAME}_SELF_TEST_LINE_SIZE 128
int ${name}_self_test_timed(${name}_state *state, ${name}_test_clock *now, char *line);

