// Puts the headers that kernels are compiled against in front of clang-tidy.
#define __MC_FAST_MATH 1
#define __MC_FLOAT64 0
#include <mc/base.h>
