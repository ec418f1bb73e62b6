// A typed, strided window on a storage.
#ifndef MC_CORE_VIEW_H
#define MC_CORE_VIEW_H

#include "core/objects.h"

enum { MC_MAX_AXES = 16 };

typedef struct {
    mc_storage *storage; // not owned
    size_t offset;       // of the first element; like the strides, in bytes
    size_t itemsize;
    mc_scalar scalar;
    int ndim;
    // One spare axis lets a copy treat each element as a row of words.
    int64_t shape[MC_MAX_AXES + 1];
    int64_t strides[MC_MAX_AXES + 1];
} mc_view;

// Where the first element is: on the host if it is visible there. Without a storage, `offset` is
// taken as the address.
static inline uintptr_t mc_view_address(const mc_view *view) {
    const mc_block *block = view->storage ? &view->storage->block : NULL;
    return (uintptr_t)(!block ? NULL : block->host ? block->host : block->handle) + view->offset;
}

int64_t mc_view_count(const mc_view *view);
bool mc_view_is_contiguous(const mc_view *view);
// Kernels need every element on a multiple of its size, so every Buffer is aligned.
bool mc_view_is_aligned(const mc_view *view);
// Gives a view whose shape and itemsize are set the strides of C order. Fails if it is too large.
bool mc_view_pack(mc_view *view, size_t *size, mc_error *error);
// The bytes from the lowest to the highest that the view touches.
mc_argument mc_view_argument(const mc_view *view, unsigned access);
// Whether the two name the same bytes, element for element.
bool mc_views_coincide(const mc_view *a, const mc_view *b);

void mc_text_add_shape(mc_text *text, const int64_t *shape, int ndim);

#endif
