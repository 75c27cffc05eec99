/* From an accumulator to a byte, with the two roundings of tflite-micro. */
#pragma once
#include "base.h"

/* The real factor multiplier * 2^(shift - 31). */
typedef struct {
    int32_t multiplier, shift;
} dl_factor;

typedef struct {
    int32_t zero_point, low, high;
} dl_range;

/* a * b / 2^31, with halves rounded up. */
DL_INLINE int32_t dl_high_product(int32_t a, int32_t b)
{
#if DL_THUMB == 1 /* from halves, since the library's long multiply is three times as slow */
    const int32_t a_high = a >> 16, a_low = a & 0xFFFF, b_high = b >> 16, b_low = b & 0xFFFF;
    const int32_t first = a_high * b_low + (int32_t)((uint32_t)a_low * (uint32_t)b_low >> 16);
    const int32_t second = a_low * b_high + (first & 0xFFFF) + (1 << 14);
    return (int32_t)(2 * (uint32_t)(a_high * b_high + (first >> 16)) + (uint32_t)(second >> 15));
#else
    return (int32_t)(((int64_t)a * b + (1 << 30)) >> 31);
#endif
}

/* The same where |a| < 2^30 and b is not negative. */
DL_INLINE int32_t dl_small_product(int32_t a, int32_t b)
{
#if DL_THUMB == 1 /* as in dot_m0.S */
    const int32_t a_low = (int16_t)a, a_high = (a - a_low) >> 16;
    const int32_t b_low = b & 0xFFFF, b_high = b >> 16;
    const int32_t middle = a_low * b_high + a_high * b_low + (a_low * b_low >> 16);
    return 2 * a_high * b_high + (((middle >> 14) + 1) >> 1);
#elif DL_DSP
    __asm__("smmulr %0, %1, %2" : "=r"(a) : "r"(2 * a), "r"(b));
    return a;
#else
    return dl_high_product(a, b);
#endif
}

/* The same where neither is negative. */
DL_INLINE int32_t dl_positive_product(int32_t a, int32_t b)
{
#if DL_THUMB == 2
    const uint64_t product = (uint64_t)(uint32_t)a * (2 * (uint32_t)b);
    return (int32_t)((uint32_t)(product >> 32) + ((uint32_t)product >> 31));
#else
    return dl_high_product(a, b);
#endif
}

/* x / 2^bits, with halves rounded away from zero. bits is 1 to 31. */
DL_INLINE int32_t dl_shift_right(int32_t x, int bits)
{
    return (((x + (x >> 31)) >> (bits - 1)) + 1) >> 1;
}

DL_INLINE int32_t dl_scale(int32_t x, dl_factor f)
{
    if (f.shift >= 0) /* unsigned, since a mean's sum may wrap here */
        return dl_high_product((int32_t)((uint32_t)x << f.shift), f.multiplier);
    return dl_shift_right(dl_high_product(x, f.multiplier), -f.shift);
}

DL_INLINE int32_t dl_clamp(int32_t x, int32_t low, int32_t high)
{
#if DL_THUMB == 2
    if (low == INT8_MIN && high == INT8_MAX) {
        __asm__("ssat %0, #8, %1" : "=r"(x) : "r"(x));
        return x;
    }
    if (low <= -INT16_MAX && low >= INT16_MIN && high == INT16_MAX) {
        __asm__("ssat %0, #16, %1" : "=r"(x) : "r"(x));
        return low == INT16_MIN ? x : x + (x == INT16_MIN);
    }
#endif
    return x < low ? low : x > high ? high : x;
}

/* x >> bits within a range. Lines have the shifts for which that is one instruction here. */
DL_INLINE int32_t dl_clamp_shifted(int32_t x, int bits, dl_range r)
{
#if DL_THUMB == 2
#define DL_SSAT_BY(n)                                           \
    if (bits == n && r.low == INT8_MIN && r.high == INT8_MAX) { \
        __asm__("ssat %0, #8, %1, asr #" #n : "=r"(x) : "r"(x)); \
        return x;                                               \
    }
    DL_SSAT_BY(20) DL_SSAT_BY(21) DL_SSAT_BY(22)
#endif
    return dl_clamp(x >> bits, r.low, r.high);
}

DL_INLINE int8_t dl_to_byte(int32_t scaled, dl_range r)
{
    return (int8_t)dl_clamp(scaled + r.zero_point, r.low, r.high);
}

/* Scale, zero point and clamp for a constant factor, as macros.S does them. */
DL_INLINE int32_t dl_requantise(int32_t x, dl_factor f, dl_range r)
{
#if DL_DSP
    if (f.shift <= 0) {
        if (f.multiplier >= 1 << 30)
            __asm__("smmlar %0, %1, %2, %1" : "=r"(x) : "r"(x), "r"(2 * (uint32_t)f.multiplier));
        else
            __asm__("smmulr %0, %1, %2" : "=r"(x) : "r"(x), "r"(2 * f.multiplier));
        if (f.shift == 0)
            return dl_clamp(x + r.zero_point, r.low, r.high);
        const int nudged = r.high <= INT8_MAX && f.shift <= -2 && f.shift >= -12;
        if (r.low < r.zero_point && !nudged)
            x += x >> 31;
        const uint32_t divisor = 0u - (1u << (32 + f.shift)) - (uint32_t)nudged;
        __asm__("smmlsr %0, %1, %2, %3" : "=r"(x) : "r"(x), "r"(divisor), "r"(r.zero_point));
        return dl_clamp(x, r.low, r.high);
    }
#else
    if (f.multiplier == 1 << 30 && f.shift < 0) /* a power of two needs no long product */
        return dl_clamp(dl_shift_right(x - (x >> 1), -f.shift) + r.zero_point, r.low, r.high);
#endif
    return dl_clamp(dl_scale(x, f) + r.zero_point, r.low, r.high);
}

/* For an activation that is narrower than the int8 range. */
DL_INLINE void dl_clamp_all(int8_t *bytes, int count, dl_range r)
{
    int i = 0;
    if (r.low <= INT8_MIN && r.high >= INT8_MAX)
        return;
#if DL_DSP
    DL_UNROLL
    for (; i < count / 4 * 4; i += 4) {
        uint32_t word = dl_load(bytes + i);
        if (r.low > INT8_MIN)
            word = dl_larger_bytes(word, (uint8_t)r.low * 0x01010101u);
        if (r.high < INT8_MAX)
            word = dl_smaller_bytes(word, (uint8_t)r.high * 0x01010101u);
        dl_store(bytes + i, word);
    }
#endif
    for (; i < count; i++)
        bytes[i] = (int8_t)dl_clamp(bytes[i], r.low, r.high);
}
