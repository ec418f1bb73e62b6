// What the host's processor is and has.
#ifndef MC_BACKENDS_CPU_MACHINE_H
#define MC_BACKENDS_CPU_MACHINE_H

#include "core/objects.h"

int mc_cpu_count(mc_error *error);
bool mc_cpu_describe(mc_device_info *info, mc_error *error);

// Of all that decides what code built for this host may use.
const mc_digest *mc_cpu_features(void);

#endif
