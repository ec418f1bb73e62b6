// For LD_PRELOAD: counts the allocations that code in one range of addresses asks of the C library.
#include <stddef.h>
#include <stdint.h>

#pragma GCC visibility push(default)

// NOLINTBEGIN(misc-use-internal-linkage)
uintptr_t watched_start, watched_end;
_Atomic long watched_mallocs;

void *__libc_malloc(size_t size);
void *__libc_calloc(size_t count, size_t size);
void *__libc_realloc(void *pointer, size_t size);

static void note(const void *caller) {
    watched_mallocs += (uintptr_t)caller >= watched_start && (uintptr_t)caller < watched_end;
}

void *malloc(size_t size) {
    note(__builtin_return_address(0));
    return __libc_malloc(size);
}

void *calloc(size_t count, size_t size) {
    note(__builtin_return_address(0));
    return __libc_calloc(count, size);
}

void *realloc(void *pointer, size_t size) {
    note(__builtin_return_address(0));
    return __libc_realloc(pointer, size);
}
// NOLINTEND(misc-use-internal-linkage)
