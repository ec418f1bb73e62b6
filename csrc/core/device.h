// Finding and opening devices.
#ifndef MC_CORE_DEVICE_H
#define MC_CORE_DEVICE_H

#include "core/backend.h"

// The back ends, best first; the list ends with NULL.
extern const mc_backend *const mc_backends[];

const mc_backend *mc_backend_named(const char *name, size_t length);
// With no device, returns 0 and gives the reason.
int mc_backend_device_count(const mc_backend *backend, mc_error *error);

// `spec` is "cuda", "cuda:1", "cuda:local-rank"..., or NULL for the default. A device is opened
// once and lives as long as the process.
mc_device *mc_device_open(const char *spec, mc_error *error);

bool mc_device_check_usable(const mc_device *device, mc_error *error);
void mc_devices_after_fork(void);

#endif
