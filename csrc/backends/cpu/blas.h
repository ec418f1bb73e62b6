// Matrix products by the system's BLAS, which is loaded when one is first asked for.
#ifndef MC_BACKENDS_CPU_BLAS_H
#define MC_BACKENDS_CPU_BLAS_H

#include "backends/cpu/executor.h"

bool mc_cpu_supports_gemm(mc_device *device, const mc_gemm *gemm, mc_error *error);
// Runs a command that mc_cpu_supports_gemm accepted.
mc_fault mc_cpu_gemm(mc_team *team, const mc_step *step);

#endif
