/* DL_DSP is 1 where the Cortex-M4's DSP instructions can be used. Define it as 0 for plain C. */
#pragma once

#ifndef DL_DSP
#if defined(__GNUC__) && defined(__thumb2__) && defined(__ARM_FEATURE_DSP) && \
    defined(__ARM_FEATURE_SIMD32) && defined(__ELF__) && !defined(__ARM_BIG_ENDIAN)
#define DL_DSP 1
#else
#define DL_DSP 0
#endif
#endif
