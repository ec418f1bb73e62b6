// Buffers for the check device, which know which of their bytes were never written.
#ifndef MC_BACKENDS_CHECK_MEMORY_H
#define MC_BACKENDS_CHECK_MEMORY_H

#include "core/objects.h"

// The back end's slots.
bool mc_check_allocate(mc_device *device, size_t size, bool host_visible, mc_block *block,
                       mc_error *error);
void mc_check_release(mc_device *device, const mc_block *block, bool imported);
bool mc_check_write(const mc_storage *storage, size_t offset, const void *source, size_t size,
                    mc_error *error);

// A bit for each byte of the block, set while nothing has written it. NULL where somebody else may
// have.
uint8_t *mc_check_unwritten(const mc_storage *storage);

// These take NULL for a map in which all is written.
void mc_check_mark(uint8_t *map, size_t offset, size_t size, bool unwritten);
void mc_check_copy_marks(uint8_t *target, size_t target_offset, const uint8_t *source,
                         size_t source_offset, size_t size);

static inline bool mc_check_is_marked(const uint8_t *map, size_t offset) {
    return map && map[offset / 8] >> offset % 8 & 1;
}

// Zeroed memory that costs nothing until it is touched, or NULL. Free it with munmap.
void *mc_check_map(size_t size);

#endif
