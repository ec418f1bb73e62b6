// Runs one command on the executor's team.
#ifndef MC_BACKENDS_CPU_COMMANDS_H
#define MC_BACKENDS_CPU_COMMANDS_H

#include "backends/cpu/executor.h"

enum { MC_CPU_THREADGROUP_GAP = 256 };

// The cpu device's mc_runner.
bool mc_cpu_run_step(mc_executor *executor, const mc_step *step, mc_batch *batch);

// NULL for a null buffer.
void *mc_cpu_argument_address(const mc_step *step, size_t index);
void mc_cpu_describe_launch(const mc_step *step, mc_cpu_launch *launch);
// Returns whether there was no fault. Otherwise it fails the batch at this step.
bool mc_cpu_report_fault(const mc_step *step, mc_fault fault, mc_batch *batch);

#endif
