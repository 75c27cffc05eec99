/* Which path the kernels take. Define DL_DSP as 0 for portable C on any core.
 *
 * DL_DSP is 1 for the Cortex-M4's DSP instructions. That path loads unaligned words, and borrows
 * r9, which position-independent code reserves. Otherwise DL_THUMB is 2 on a core with Thumb-2,
 * such as the M3, and 1 on one without, such as the M0+. */
#pragma once

/* Some builds name the core to the compiler alone. The assembler then makes the routines of every
 * path, and the linker keeps those that are called. */
#if defined(__ASSEMBLER__) && defined(__arm__) && defined(__ELF__) && __ARM_ARCH < 6
#define DL_EVERY_PATH 1
#else
#define DL_EVERY_PATH 0
#endif

#if defined(__GNUC__) && defined(__ELF__) && defined(__thumb__) && !defined(__ARM_BIG_ENDIAN) && \
    __ARM_ARCH_PROFILE == 'M' && (!defined(DL_DSP) || DL_DSP)
#define DL_THUMB __ARM_ARCH_ISA_THUMB
#else
#define DL_THUMB 0
#endif

#if DL_THUMB == 2 && defined(__ARM_FEATURE_UNALIGNED)
#define DL_WORDS 1 /* four bytes can be loaded from any address */
#else
#define DL_WORDS 0
#endif

#ifndef DL_DSP
#if DL_WORDS && defined(__ARM_FEATURE_DSP) && !defined(__ARM_RWPI) && !defined(__PIC__)
#define DL_DSP 1
#else
#define DL_DSP 0
#endif
#endif
