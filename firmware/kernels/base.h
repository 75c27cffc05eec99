/* What every kernel builds on: the choice of path, the DSP instructions, copying. */
#pragma once
#include "path.h"

#include <stddef.h>
#include <stdint.h>

/* No macro tells GCC's -Og from -O2, and it would outgrow the stack that the header promises. */
#if defined(__GNUC__) && !defined(__clang__) && defined(__thumb__) && defined(__OPTIMIZE__) && \
    !defined(__OPTIMIZE_SIZE__)
#pragma GCC optimize("O2")
#endif

/* Clang for Thumb-1 otherwise keeps every constant and address on the stack, which triples it. */
#if defined(__clang__) && defined(__thumb__) && !defined(__thumb2__)
#define DL_SMALL_FRAME __attribute__((minsize))
#else
#define DL_SMALL_FRAME
#endif

#if defined(__GNUC__)
#if defined(__OPTIMIZE__) /* kernels go into each layer, where the compiler knows every size */
#define DL_INLINE static inline __attribute__((always_inline, unused))
#else
#define DL_INLINE static inline __attribute__((unused))
#endif
#define DL_WORD_ALIGNED __attribute__((aligned(4)))
#define DL_LINE_ALIGNED __attribute__((aligned(8))) /* two words then take one read of flash */
#if defined(__clang__)
#define DL_CALLED static __attribute__((noinline, unused)) DL_SMALL_FRAME
#elif __GNUC__ < 8
#define DL_CALLED static __attribute__((noinline, noclone, unused))
#else /* GCC 12 can miss a loop's stores, take its function for pure, and drop the call */
#define DL_CALLED static __attribute__((noipa, unused))
#endif
#else
#define DL_INLINE static inline
#define DL_CALLED static
#define DL_WORD_ALIGNED
#define DL_LINE_ALIGNED
#endif

#if !defined(__thumb__) || !(defined(__clang__) || (defined(__GNUC__) && __GNUC__ >= 8))
#define DL_ROLLED
#define DL_TWICE
#define DL_UNROLL
#define DL_WHOLE
#elif defined(__thumb2__)
#define DL_ROLLED _Pragma("GCC unroll 1")
#define DL_TWICE _Pragma("GCC unroll 2")
#define DL_UNROLL _Pragma("GCC unroll 8")
#define DL_WHOLE DL_UNROLL
#else /* an M0 has too few registers to unroll, but for the shortest bodies */
#define DL_WHOLE _Pragma("GCC unroll 8")
#define DL_ROLLED _Pragma("GCC unroll 1")
#define DL_TWICE DL_ROLLED
#define DL_UNROLL DL_ROLLED
#endif

/* For a loop whose bounds become constants once it is inlined. One that stays a loop is fine too. */
#if defined(__clang__) && defined(__thumb2__) && defined(__OPTIMIZE__) && !defined(__OPTIMIZE_SIZE__)
#pragma clang diagnostic ignored "-Wpass-failed"
#define DL_SPELLED _Pragma("clang loop unroll(full)")
#elif defined(__GNUC__) && !defined(__clang__) && __GNUC__ >= 8 && defined(__thumb2__)
#define DL_SPELLED _Pragma("GCC unroll 24")
#else
#define DL_SPELLED
#endif

/* For a loop over a layer's taps, which Clang unrolls of its own accord and GCC does not. */
#if defined(__GNUC__) && !defined(__clang__) && __GNUC__ >= 8 && defined(__thumb2__)
#define DL_TAPS(otherwise) _Pragma("GCC unroll 16")
#else
#define DL_TAPS(otherwise) otherwise
#endif

/* A kernel's path along the second axis (frequency) of a column of [width][channels]. */
typedef struct {
    int width, out_width, kernel, stride, dilation, pad;
} dl_across;

DL_INLINE int dl_never_outside(const dl_across *a)
{
    return !a->pad && (a->out_width - 1) * a->stride + (a->kernel - 1) * a->dilation < a->width;
}

/* Where tap `j` of position `x` lies on that axis, or -1 in the padding. */
DL_INLINE int dl_position(const dl_across *a, int x, int j)
{
    const int at = x * a->stride - a->pad + j * a->dilation;
    return dl_never_outside(a) || (unsigned)at < (unsigned)a->width ? at : -1;
}

DL_INLINE int dl_is_padding(const dl_across *a, int position)
{
    return !dl_never_outside(a) && position < 0;
}

/* DL_TOGETHER keeps loads in a row, where each after the first costs one cycle. DL_OPAQUE hides a
 * value, so that the compiler neither makes it again nor copies code for each of its cases.
 * DL_BARRIER keeps it from working out many addresses ahead, which would fill the stack. */
#if DL_THUMB == 2
#define DL_KNOWN(x) __builtin_constant_p(x)
#define DL_BARRIER() __asm__ volatile("" : : : "memory")
#define DL_OPAQUE(x) __asm__("" : "+r"(x))
#define DL_TOGETHER(a, b, c, d) __asm__("" : "+r"(a), "+r"(b), "+r"(c), "+r"(d))
#else
#define DL_KNOWN(x) 0
#define DL_BARRIER()
#define DL_OPAQUE(x)
#define DL_TOGETHER(a, b, c, d)
#endif

#if DL_WORDS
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
#elif DL_THUMB /* only where dl_in_words allows */
typedef uint32_t __attribute__((may_alias)) dl_word;

DL_INLINE uint32_t dl_load(const void *from)
{
    return *(const dl_word *)from;
}

DL_INLINE void dl_store(void *to, uint32_t word)
{
    *(dl_word *)to = word;
}
#endif

/* Whether the state's pixels of `size` bytes can be read by words. Every array starts on one. */
DL_INLINE int dl_in_words(int size)
{
    return DL_WORDS || (DL_THUMB && size % 4 == 0);
}

#if DL_DSP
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

/* The same, with `lift` added to both. */
DL_INLINE uint32_t dl_even_lifted(uint32_t word, int lift)
{
    if (!lift)
        return dl_even_bytes(word);
    __asm__("sxtab16 %0, %2, %1" : "=r"(word) : "r"(word), "r"((uint16_t)lift * 0x10001u));
    return word;
}

DL_INLINE uint32_t dl_odd_lifted(uint32_t word, int lift)
{
    if (!lift)
        return dl_odd_bytes(word);
    __asm__("sxtab16 %0, %2, %1, ror #8" : "=r"(word) : "r"(word), "r"((uint16_t)lift * 0x10001u));
    return word;
}

/* The larger and the smaller of each two bytes. */
DL_INLINE uint32_t dl_larger_bytes(uint32_t a, uint32_t b)
{
    uint32_t chosen;
    __asm__("ssub8 %0, %1, %2\n\tsel %0, %1, %2" : "=&r"(chosen) : "r"(a), "r"(b) : "cc");
    return chosen;
}

DL_INLINE uint32_t dl_smaller_bytes(uint32_t a, uint32_t b)
{
    uint32_t chosen;
    __asm__("ssub8 %0, %1, %2\n\tsel %0, %2, %1" : "=&r"(chosen) : "r"(a), "r"(b) : "cc");
    return chosen;
}
#else
DL_INLINE uint32_t dl_larger_bytes(uint32_t a, uint32_t b)
{
    /* Where the signs differ, b's decides. Otherwise the borrow from the other seven bits does. */
    const uint32_t signs = 0x80808080u, differ = a ^ b, rest = (a | signs) - (b & ~signs);
    const uint32_t first = (rest ^ ((rest ^ b) & differ)) & signs;
    return b ^ (differ & ((first << 1) - (first >> 7)));
}
#endif

DL_INLINE void dl_copy(int8_t *to, const int8_t *from, int count)
{
    int i = 0;
#if DL_WORDS
    DL_UNROLL
    for (; i < count / 16 * 16; i += 16) {
        uint32_t a = dl_load(from + i), b = dl_load(from + i + 4);
        uint32_t c = dl_load(from + i + 8), d = dl_load(from + i + 12);
        DL_TOGETHER(a, b, c, d);
        dl_store(to + i, a), dl_store(to + i + 4, b);
        dl_store(to + i + 8, c), dl_store(to + i + 12, d);
    }
    for (; i < count / 4 * 4; i += 4)
        dl_store(to + i, dl_load(from + i));
    if (count & 2) {
        __builtin_memcpy(to + i, from + i, 2);
        i += 2;
    }
#endif
    for (; i < count; i++)
        to[i] = from[i];
}

DL_INLINE void dl_fill(void *to, int8_t byte, int count)
{
    int i = 0;
#if DL_WORDS
    uint32_t word = (uint8_t)byte * 0x01010101u;
    DL_OPAQUE(word); /* or GCC calls memset */
    DL_UNROLL
    for (; i < count / 4 * 4; i += 4)
        dl_store((int8_t *)to + i, word);
#endif
    for (; i < count; i++)
        ((int8_t *)to)[i] = byte;
}

/* The slot that lies `count` after `slot` in a ring, for count <= slots. */
DL_INLINE uint32_t dl_ahead(uint32_t slot, uint32_t count, uint32_t slots)
{
    if (!(slots & (slots - 1)))
        return (slot + count) & (slots - 1);
    return slot + count < slots ? slot + count : slot + count - slots;
}

/* x % slots for x <= most. Without DSP, that would be a long multiply or the library's division. */
DL_INLINE uint32_t dl_wrapped(uint32_t x, uint32_t slots, uint32_t most)
{
#if DL_THUMB && !DL_DSP
    const int bits = __builtin_clz(most / slots + 1) - 1; /* the product stays within a word */
    if (slots & (slots - 1) && most < (1u << bits) / slots)
        return x - (x * ((1u << bits) / slots + 1) >> bits) * slots;
#endif
    (void)most;
    uint32_t slot = x % slots;
    if (!DL_KNOWN(x)) { /* Clang would otherwise keep a counter on the stack for each word read */
        DL_OPAQUE(slot);
    }
    return slot;
}

/* dl_ahead for any count up to `most`. */
DL_INLINE uint32_t dl_around(uint32_t slot, uint32_t count, uint32_t slots, uint32_t most)
{
    return DL_KNOWN(count) ? dl_ahead(slot, count % slots, slots)
                           : dl_wrapped(slot + count, slots, slots + most);
}
