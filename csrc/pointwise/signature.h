// The argument list of a pointwise kernel, such as "scalar T a, in T x, inout T y".
#ifndef MC_POINTWISE_SIGNATURE_H
#define MC_POINTWISE_SIGNATURE_H

#include "base/error.h"
#include "base/memory.h"
#include "base/types.h"

enum {
    MC_MAX_POINTWISE_ARGUMENTS = 64,
    MC_MAX_COMPONENT_AXES = 4,
    MC_MAX_COMPONENTS = 1024, // of all arguments together
};

typedef enum { MC_IN, MC_OUT, MC_INOUT, MC_SCALAR } mc_intent;
typedef enum { MC_NO_REDUCTION, MC_SUM, MC_MINIMUM, MC_MAXIMUM } mc_reduction;

typedef struct {
    const char *name;
    mc_intent intent;
    mc_reduction reduction;
    bool view, atomic, table;
    char letter;      // of a generic type, or 0
    mc_scalar scalar; // when there is no letter
    int rank;         // the number of component axes
    int64_t components[MC_MAX_COMPONENT_AXES];
    size_t component_count;
} mc_declaration;

typedef struct {
    mc_declaration arguments[MC_MAX_POINTWISE_ARGUMENTS];
    size_t count;
    bool has_views, has_reductions;
} mc_pointwise_signature;

bool mc_pointwise_parse(const char *text, mc_arena *arena, mc_pointwise_signature *signature,
                        mc_error *error);
bool mc_is_identifier(const char *text);

static inline bool mc_is_written(const mc_declaration *argument) {
    return argument->intent == MC_OUT || argument->intent == MC_INOUT;
}

// Whether its array has an element for each point.
static inline bool mc_is_per_point(const mc_declaration *argument) {
    return argument->intent != MC_SCALAR && !argument->view && !argument->table &&
           !argument->reduction;
}

#endif
