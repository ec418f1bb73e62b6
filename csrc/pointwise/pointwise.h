// Pointwise kernels: a body for one point, specialised and compiled for each kind of call.
//
// A call goes in three steps. The caller describes its operands and resolves their types and shape.
// It then allocates the missing outputs and writes the values. Last, it encodes the call.
#ifndef MC_POINTWISE_POINTWISE_H
#define MC_POINTWISE_POINTWISE_H

#include "core/launch.h"
#include "pointwise/signature.h"

typedef struct {
    const char *arguments, *body, *preamble, *name;
    const char *directory; // where quoted includes are looked for
    bool fast_math, float64;
} mc_pointwise_definition;

typedef struct {
    mc_device *device;
    mc_pointwise_definition definition;
    mc_pointwise_signature signature;
    bool uses_index, uses_axes;
    mc_text alarm_messages; // one for each view
    struct mc_variant *variants;
    mc_arena arena;
} mc_pointwise;

typedef struct {
    const mc_view *view;  // NULL for a value, or for an output that is still to be allocated
    const mc_view *index; // of a view argument
    mc_scalar natural;    // for a value: the type that it would have by itself
    // Set by mc_pointwise_resolve.
    mc_scalar stored;    // in the array, or among the values
    mc_scalar computed;  // in the body
    size_t value_offset; // in the call's `bytes`
} mc_operand;

// Room for every component as a value, and for the extents and strides of every buffer.
enum {
    MC_MAX_PLAN_BYTES = 8 * (MC_MAX_COMPONENTS + MC_MAX_POINTWISE_ARGUMENTS) +
                        8 * (MC_MAX_BUFFERS + 1) * (3 * MC_MAX_AXES + 16),
};

// Large, so not to be zeroed: fill in `kernel` and the first three fields of each operand.
typedef struct {
    mc_pointwise *kernel;
    mc_operand operands[MC_MAX_POINTWISE_ARGUMENTS];
    int ndim;
    int64_t shape[MC_MAX_AXES + 1];
    mc_values values; // over the two arrays below
    mc_patch patches[MC_MAX_PATCHES];
    _Alignas(16) uint8_t bytes[MC_MAX_PLAN_BYTES];
} mc_pointwise_call;

static inline unsigned mc_access_of(const mc_declaration *argument) {
    if (argument->intent == MC_OUT && !argument->view) {
        return MC_WRITES | MC_REPLACES;
    }
    return mc_is_written(argument) ? MC_WRITES | MC_READS : MC_READS;
}

mc_pointwise *mc_pointwise_new(mc_device *device, const mc_pointwise_definition *definition,
                               mc_error *error);
void mc_pointwise_free(mc_pointwise *kernel);

bool mc_pointwise_resolve(mc_pointwise_call *call, mc_error *error);
// Describes the array that output `position` needs, all but its storage.
bool mc_pointwise_output(const mc_pointwise_call *call, size_t position, mc_view *view,
                         size_t *size, mc_error *error);

// The caller has checked that no output overlaps another operand, short of coinciding with it.
bool mc_pointwise_append(mc_pointwise_call *call, mc_list *list, mc_error *error);
bool mc_pointwise_source(const mc_pointwise_call *call, mc_text *source, mc_error *error);

#endif
