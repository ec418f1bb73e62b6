// Included first when a kernel reaches code under `#pragma METAL fp math_mode(safe)`. Fast math is
// a permission, so withdrawing it from the whole kernel is always right. NVRTC never reassociates.
#ifndef __MC_SAFE_MATH_H
#define __MC_SAFE_MATH_H

#if defined(__clang__)
#pragma clang fp reassociate(off)
#elif !defined(__CUDACC_RTC__)
#pragma GCC optimize("no-associative-math", "no-reciprocal-math", "signed-zeros")
#endif

#endif
