// CUDA graphs, for recorded graphs and for timed batches.
#ifndef MC_BACKENDS_CUDA_GRAPH_H
#define MC_BACKENDS_CUDA_GRAPH_H

#include "backends/cuda/device.h"

bool mc_cuda_instantiate(mc_graph *graph, mc_error *error);
void mc_cuda_free_graph(mc_graph *graph);

// These two need the context to be current.
bool mc_cuda_replay(mc_device *device, const mc_command *replay, mc_error *error);
// An executable graph that records `start`, runs the list with its replays unrolled, and records
// `end`. The caller destroys it.
void *mc_cuda_timed_graph(mc_device *device, const mc_list *list, void *start, void *end,
                          mc_error *error);

// Notes that batch `serial` launches the graph's kernels.
void mc_cuda_mark_graph(const mc_graph *graph, uint64_t serial);

#endif
