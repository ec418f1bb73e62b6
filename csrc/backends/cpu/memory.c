// Every block has unused slack on both sides, so a small overrun harms nothing, and every mapping
// lies between guard pages, so a long one faults before it reaches the interpreter's memory.
//
// A large block has a mapping to itself. Small ones are cut from shared slabs in sizes that are
// powers of two, and their free lists are kept elsewhere, out of a kernel's reach.
#include "backends/cpu/memory.h"

#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

enum {
    SMALL_SLACK = 256,
    LARGEST_SMALL_LOG = 18,
    SLAB_BYTES = 8 << 20,
    LARGE_SLACK = 16 << 10,
    GUARD_BYTES = 256 << 10,
    HUGE_PAGE = 2 << 20,
    // Large blocks start at different places in a page and in the caches. Otherwise a kernel that
    // walks several in step would make them all compete for the same sets.
    COLOURS = 16,
    COLOUR_STEP = 4096 + 256,
};

// Both are guarded by the host's lock.
static mc_text free_slots[LARGEST_SMALL_LOG + 1];
static char *slab_next, *slab_end;

void *mc_cpu_reserve(size_t size, size_t alignment) {
    char *mapping = mmap(NULL, size + alignment, PROT_NONE, MAP_PRIVATE | MAP_ANON, -1, 0);
    if (mapping == MAP_FAILED) {
        return NULL;
    }
    size_t lead = -(uintptr_t)mapping % alignment;
    if (lead > 0) {
        munmap(mapping, lead);
    }
    munmap(mapping + lead + size, alignment - lead);
    return mapping + lead;
}

// The guard in front is a whole `alignment` long, which keeps the result aligned.
static char *map_guarded(size_t size, size_t alignment) {
    char *mapping = mc_cpu_reserve(alignment + size + GUARD_BYTES, alignment);
    if (mapping && mprotect(mapping + alignment, size, PROT_READ | PROT_WRITE) != 0) {
        munmap(mapping, alignment + size + GUARD_BYTES);
        return NULL;
    }
    return mapping ? mapping + alignment : NULL;
}

static bool is_small(size_t size) { return size + SMALL_SLACK <= 1 << LARGEST_SMALL_LOG; }

static int slot_log(size_t size) { return 64 - __builtin_clzll(size + SMALL_SLACK - 1); }

static char *allocate_small(size_t size) {
    mc_text *spares = &free_slots[slot_log(size)];
    char *slot;
    if (spares->size > 0) {
        spares->size -= sizeof slot;
        memcpy((void *)&slot, spares->data + spares->size, sizeof slot);
        return slot;
    }
    // The extra slack also keeps slots of one size from sharing their place in a page.
    size_t length = ((size_t)1 << slot_log(size)) + (size >= LARGE_SLACK ? 3 * SMALL_SLACK : 0);
    if ((size_t)(slab_end - slab_next) < length) {
        char *slab = map_guarded(SLAB_BYTES, GUARD_BYTES);
        if (!slab) {
            return NULL;
        }
        slab_next = slab + LARGE_SLACK;
        slab_end = slab + SLAB_BYTES - LARGE_SLACK;
    }
    slot = slab_next;
    slab_next += length;
    return slot;
}

static void release_small(char *slot, size_t size) {
    size_t page = (size_t)getpagesize(), lead = -(uintptr_t)slot % page;
    if (size >= lead + page) {
        madvise(slot + lead, (size - lead) / page * page, MADV_DONTNEED);
    }
    mc_text_append(&free_slots[slot_log(size)], (void *)&slot, sizeof slot);
}

static size_t large_alignment(size_t size) { return size >= HUGE_PAGE ? HUGE_PAGE : GUARD_BYTES; }

static size_t large_length(size_t lead, size_t size) {
    return MC_ROUND_UP(lead + size + LARGE_SLACK, (size_t)getpagesize());
}

static char *allocate_large(size_t size) {
    static size_t count;
    size_t lead = LARGE_SLACK + count++ % COLOURS * COLOUR_STEP;
    char *start = map_guarded(large_length(lead, size), large_alignment(size));
#ifdef MADV_HUGEPAGE
    if (start && size >= HUGE_PAGE) {
        madvise(start, large_length(lead, size), MADV_HUGEPAGE);
    }
#endif
    return start ? start + lead : NULL;
}

static void release_large(char *address, size_t size) {
    size_t alignment = large_alignment(size), lead = (uintptr_t)address % alignment;
    munmap(address - lead - alignment, alignment + large_length(lead, size) + GUARD_BYTES);
}

bool mc_cpu_fail_to_allocate(size_t size, mc_error *error) {
    return mc_fail(error, MC_ERROR_MEMORY,
                   "cannot allocate %zu bytes: the system has no more memory for this process; "
                   "drop some buffers or use smaller ones",
                   size);
}

bool mc_cpu_allocate(mc_device *device, size_t size, bool host_visible, mc_block *block,
                     mc_error *error) {
    (void)device, (void)host_visible;
    char *address = is_small(size) ? allocate_small(size) : allocate_large(size);
    *block = (mc_block){address, address, address ? size : 0};
    return address || mc_cpu_fail_to_allocate(size, error);
}

bool mc_cpu_import(mc_device *device, void *address, size_t size, mc_block *block, size_t *offset,
                   mc_error *error) {
    (void)device, (void)error;
    *block = (mc_block){address, address, size};
    *offset = 0;
    return true;
}

void mc_cpu_release(mc_device *device, const mc_block *block, bool imported) {
    (void)device;
    if (!imported) {
        (is_small(block->size) ? release_small : release_large)(block->host, block->size);
    }
}
