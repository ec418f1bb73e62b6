// Copies, casts and fills between views: a blit where one will do, else a pointwise kernel.
#ifndef MC_POINTWISE_COPY_H
#define MC_POINTWISE_COPY_H

#include "core/command.h"
#include "core/view.h"

// `source` broadcasts to `target`, and shares no bytes with it. Records have one dtype.
bool mc_copy_append(const mc_view *source, const mc_view *target, mc_list *list, mc_error *error);
// `element` is one element of the target's type.
bool mc_fill_append(const mc_values *element, const mc_view *target, mc_list *list,
                    mc_error *error);

#endif
