// What the parts of the MSL generator share.
//
// Every generated name is a role, an underscore and the user's name: `data_x` is a buffer, `at0_x`
// points at component 0 of the current row, `value_x` is what the body sees.
#ifndef MC_POINTWISE_EMITTER_H
#define MC_POINTWISE_EMITTER_H

#include "pointwise/plan.h"

typedef struct {
    mc_text *out;
    int depth;
    bool mid_line;
    const mc_plan *plan;
    const mc_form *form;
    const mc_pointwise *kernel;
    size_t count;
    const mc_declaration *arguments;
} mc_emitter;

// Appends text, indenting each line by the braces that are open.
void mc_emit(mc_emitter *e, const char *format, ...) MC_PRINTF(2);

static inline const char *mc_stored_name(const mc_emitter *e, size_t position) {
    return mc_scalars[e->form->operands[position].stored].msl_name;
}

static inline const char *mc_computed_name(const mc_emitter *e, size_t position) {
    return mc_scalars[e->form->operands[position].computed].msl_name;
}

static inline const char *mc_index_name(const mc_emitter *e, size_t position) {
    return mc_scalars[e->form->operands[position].index].msl_name;
}

// Whether the operand is read or written through `at` pointers.
static inline bool mc_has_row_pointers(const mc_emitter *e, size_t position) {
    const mc_declaration *argument = &e->arguments[position];
    return !e->form->operands[position].is_value && !argument->view && !argument->table &&
           !argument->reduction;
}

// "[1][2]" for a component, by its flat number.
void mc_emit_subscripts(mc_emitter *e, const mc_declaration *argument, size_t component);
// " + <origin> + <offset of the component>", leaving out what is zero.
void mc_emit_component_offset(mc_emitter *e, const mc_declaration *argument, size_t component);

// point.c: the call of the user's body, with its loads and stores.
void mc_emit_point_types(mc_emitter *e);
void mc_emit_point_head(mc_emitter *e);
// For the point at `column`. With `from_packs`, elements come from and go to `pack`s, at `slot`.
void mc_emit_point(mc_emitter *e, bool from_packs);
void mc_emit_element(mc_emitter *e, size_t position, size_t component);

// cpu.c
void mc_emit_run_function(mc_emitter *e);
void mc_emit_run_head(mc_emitter *e, bool declare); // else the call
// Whether the operand's elements come from and go to `wide` arrays of float, at `lane`.
bool mc_is_staged(const mc_emitter *e, size_t position);

// gpu.c
void mc_emit_gpu_item(mc_emitter *e);

// reduce.c
const char *mc_total_type(const mc_emitter *e, size_t position);
void mc_emit_identity(mc_emitter *e, mc_reduction reduction, mc_scalar scalar);
void mc_emit_reduction_helpers(mc_emitter *e);
void mc_emit_totals(mc_emitter *e);
void mc_emit_accumulate(mc_emitter *e, size_t position, size_t component);
void mc_emit_fold(mc_emitter *e);
void mc_emit_results(mc_emitter *e);

#endif
