// Graphs: a list of commands, encoded once, with the Params that fill it at each replay.
#ifndef MC_CORE_GRAPH_H
#define MC_CORE_GRAPH_H

#include "core/command.h"

typedef struct mc_graph_param {
    mc_param *spec;
    mc_number value;
    bool is_set;
    uint32_t scalars; // bit n: some patch stores it as mc_scalar n; 0 if nothing uses it
    // Nested graphs advance a Param within one repeat. Without any, this is 0 and counts as 1.
    uint64_t steps_per_repeat;
} mc_graph_param;

// A keyword of graph.run(): a number, or, while recording, a Param of the outer graph.
typedef struct {
    const char *name;
    mc_number value;
    mc_param *outer;
} mc_assignment;

mc_graph *mc_graph_new(mc_device *device, bool indirect);
void mc_graph_release(mc_graph *graph);

// While `graph` is being recorded: the command as the graph should hold it, with its Params
// entered in the table. Returns a new reference.
mc_command *mc_graph_adopt(mc_graph *graph, mc_command *command, mc_error *error);
bool mc_graph_seal(mc_graph *graph, mc_error *error);

// Sets the Params, and appends to `list` a replay that keeps their values. Nothing is set unless
// all is well.
bool mc_graph_replay(mc_graph *graph, const mc_assignment *assignments, size_t count,
                     uint64_t repeat, mc_list *list, mc_error *error);
// Takes back the steps of a replay that will never run.
void mc_graph_rewind(const mc_command *replay);
// Appends `repeat` copies of the graph's commands, ready for `outer` to hold.
bool mc_graph_flatten(mc_graph *graph, const mc_assignment *assignments, size_t count,
                      uint64_t repeat, mc_graph *outer, mc_list *list, mc_error *error);

#endif
