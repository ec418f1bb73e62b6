// Host memory for bookkeeping.
#ifndef MC_BASE_MEMORY_H
#define MC_BASE_MEMORY_H

#include <stddef.h>

#define MC_COUNT(array) (sizeof(array) / sizeof((array)[0]))
#define MC_MIN(a, b) ((a) < (b) ? (a) : (b))
#define MC_MAX(a, b) ((a) > (b) ? (a) : (b))
#define MC_CEIL_DIV(a, b) (((a) + (b) - 1) / (b))
#define MC_ROUND_UP(a, b) (MC_CEIL_DIV(a, b) * (b))

// These never return NULL: they abort. So use them for small records only, and mc_text, an arena
// or a checked malloc for any size that input decides. Release with free().
__attribute__((returns_nonnull, malloc)) void *mc_alloc(size_t size); // zeroed
__attribute__((returns_nonnull)) void *mc_realloc(void *pointer, size_t size);
__attribute__((returns_nonnull, malloc)) char *mc_strdup(const char *string);

// Many allocations that end together. Start from {0}.
typedef struct {
    struct mc_arena_chunk *chunk;
    size_t total; // bytes taken from the system
} mc_arena;

// Zeroed and aligned for any type; NULL when memory runs out.
void *mc_arena_alloc(mc_arena *arena, size_t size);
char *mc_arena_string(mc_arena *arena, const char *text, size_t length);
void mc_arena_free(mc_arena *arena);

#endif
