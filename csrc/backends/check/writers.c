#include "backends/check/writers.h"

#include <stdlib.h>

enum { FIRST_CAPACITY = 64 };

// Of 64 threads, at one place. It is free while it has none.
struct mc_writers_entry {
    uint64_t key, threads;
    mc_stamp rival;
};

static uint64_t key_of(uintptr_t address, unsigned shift, uint32_t thread) {
    return (uint64_t)address >> shift << 6 | shift << 4 | thread / 64;
}

static struct mc_writers_entry *find(const mc_writers *writers, uint64_t key) {
    for (uint64_t i = key * 0x9e3779b97f4a7c15 >> 32;; i++) {
        struct mc_writers_entry *entry = &writers->entries[i & (writers->capacity - 1)];
        if (!entry->threads || entry->key == key) {
            return entry;
        }
    }
}

static bool grow(mc_writers *writers) {
    size_t capacity = writers->capacity ? 2 * writers->capacity : FIRST_CAPACITY;
    mc_writers larger = {calloc(capacity, sizeof *writers->entries), writers->count, capacity};
    if (!larger.entries) {
        return false;
    }
    for (size_t i = 0; i < writers->capacity; i++) {
        if (writers->entries[i].threads) {
            *find(&larger, writers->entries[i].key) = writers->entries[i];
        }
    }
    free(writers->entries);
    *writers = larger;
    return true;
}

bool mc_writers_add(mc_writers *writers, uintptr_t address, unsigned shift, uint32_t thread,
                    mc_stamp rival) {
    if (writers->count >= writers->capacity / 2 && !grow(writers)) {
        return false;
    }
    uint64_t key = key_of(address, shift, thread);
    struct mc_writers_entry *entry = find(writers, key);
    writers->count += !entry->threads;
    *entry = (struct mc_writers_entry){key, entry->threads | (uint64_t)1 << thread % 64, rival};
    return true;
}

mc_stamp mc_writers_rival(const mc_writers *writers, uintptr_t address, uint32_t thread) {
    for (unsigned shift = 0; writers->count > 0 && shift <= MC_COARSEST_SHIFT; shift++) {
        const struct mc_writers_entry *entry = find(writers, key_of(address, shift, thread));
        if (entry->threads >> thread % 64 & 1) {
            return entry->rival;
        }
    }
    return 0;
}

void mc_writers_clear(mc_writers *writers) {
    free(writers->entries);
    *writers = (mc_writers){0};
}
