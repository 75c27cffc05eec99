/* What every kernel builds on: the choice of path, the DSP instructions, copying. */
#pragma once
#include "dsp.h"

#include <stddef.h>
#include <stdint.h>

#if defined(__GNUC__)
/* Kernels are inlined into each layer, where the compiler knows every size. */
#define DL_INLINE static inline __attribute__((always_inline, unused))
#define DL_ROLLED _Pragma("GCC unroll 1")
#if defined(__thumb__) && !defined(__thumb2__) /* an M0 has too few registers to unroll */
#define DL_UNROLL DL_ROLLED
#else
#define DL_UNROLL _Pragma("GCC unroll 8")
#endif
#if defined(__clang__) && defined(__thumb__) && !defined(__thumb2__) /* or the stack triples */
#define DL_CALLED static __attribute__((noinline, unused, minsize))
#elif defined(__clang__)
#define DL_CALLED static __attribute__((noinline, unused))
#else /* GCC 12 can miss a loop's stores, take its function for pure, and drop the call */
#define DL_CALLED static __attribute__((noipa, unused))
#endif
#else
#define DL_INLINE static inline
#define DL_CALLED static
#define DL_ROLLED
#define DL_UNROLL
#endif

/* A kernel's path along the second axis (frequency) of a column of [width][channels]. */
typedef struct {
    int width, out_width, kernel, stride, dilation, pad;
} dl_across;

/* Where tap `j` of position `x` lies on that axis, or -1 in the padding. */
DL_INLINE int dl_position(const dl_across *a, int x, int j)
{
    const int at = x * a->stride - a->pad + j * a->dilation;
    const int last = (a->out_width - 1) * a->stride + (a->kernel - 1) * a->dilation;
    const int never_outside = a->pad == 0 && last < a->width;
    return never_outside || (at >= 0 && at < a->width) ? at : -1;
}

#if DL_DSP
DL_INLINE uint32_t dl_load(const void *from)
{
    uint32_t word;
    __builtin_memcpy(&word, from, 4);
    return word;
}

DL_INLINE void dl_store(void *to, uint32_t word)
{
    __builtin_memcpy(to, &word, 4);
}

/* Bytes 0 and 2, or 1 and 3, of a word as two int16. */
DL_INLINE uint32_t dl_even_bytes(uint32_t word)
{
    __asm__("sxtb16 %0, %1" : "=r"(word) : "r"(word));
    return word;
}

DL_INLINE uint32_t dl_odd_bytes(uint32_t word)
{
    __asm__("sxtb16 %0, %1, ror #8" : "=r"(word) : "r"(word));
    return word;
}
#endif

DL_INLINE void dl_copy(int8_t *to, const int8_t *from, int count)
{
    int i = 0;
#if DL_DSP
    if (count % 4 == 0) {
        DL_UNROLL
        for (; i < count; i += 4)
            dl_store(to + i, dl_load(from + i));
    }
#endif
    for (; i < count; i++)
        to[i] = from[i];
}

DL_INLINE void dl_fill(void *to, int8_t byte, int count)
{
    int i = 0;
#if DL_DSP
    DL_UNROLL
    for (; i < count / 4 * 4; i += 4)
        dl_store((int8_t *)to + i, (uint8_t)byte * 0x01010101u);
#endif
    for (; i < count; i++)
        ((int8_t *)to)[i] = byte;
}

/* The slot that lies `count` after `slot` in a ring, for count < slots. */
DL_INLINE uint32_t dl_ahead(uint32_t slot, uint32_t count, uint32_t slots)
{
    return slot + count < slots ? slot + count : slot + count - slots;
}
