#include "backends/check/history.h"

#include <stdlib.h>
#include <sys/mman.h>

#include "backends/check/memory.h"

enum { COARSEST_SHIFT = 2, MAPPED_BYTES = 256 << 10, LAST_TIME = (1 << (64 - MC_TIME_SHIFT)) - 1 };

// Groups that started one tick apart; only the last can have taken longer.
typedef struct {
    const mc_command *command;
    uint64_t first_group;
    uint32_t time, count;
} run;

static size_t cell_bytes(const mc_shadow *shadow) {
    return ((shadow->size >> shadow->shift) + 1) * sizeof(mc_cell);
}

static bool allocate_cells(mc_shadow *shadow) {
    size_t bytes = cell_bytes(shadow);
    shadow->cells = bytes < MAPPED_BYTES ? calloc(1, bytes) : mc_check_map(bytes);
    return shadow->cells != NULL;
}

static void free_cells(const mc_shadow *shadow) {
    if (cell_bytes(shadow) < MAPPED_BYTES) {
        free(shadow->cells);
    } else if (shadow->cells) {
        munmap(shadow->cells, cell_bytes(shadow));
    }
}

void mc_history_clear(mc_history *history) {
    for (mc_shadow *shadow = history->shadows, *next; shadow; shadow = next) {
        next = shadow->next;
        free_cells(shadow);
        free(shadow);
    }
    mc_text_free(&history->runs);
    *history = (mc_history){0};
}

mc_shadow *mc_history_shadow(mc_history *history, uintptr_t start, size_t size) {
    for (mc_shadow *shadow = history->shadows; shadow; shadow = shadow->next) {
        if (shadow->start == start && shadow->size >= size) {
            return shadow;
        }
    }
    mc_shadow *shadow = mc_alloc(sizeof *shadow);
    *shadow = (mc_shadow){start, size, COARSEST_SHIFT, NULL, history->shadows};
    if (!allocate_cells(shadow)) {
        free(shadow);
        return NULL;
    }
    return history->shadows = shadow;
}

bool mc_shadow_refine(mc_shadow *shadow, unsigned shift) {
    mc_shadow finer = *shadow;
    finer.shift = shift;
    if (!allocate_cells(&finer)) {
        return false;
    }
    for (size_t i = 0; i <= shadow->size >> shift; i++) {
        mc_cell cell = shadow->cells[i >> (shadow->shift - shift)];
        if (cell.write || cell.read) { // the others' pages stay untouched
            finer.cells[i] = cell;
        }
    }
    free_cells(shadow);
    *shadow = finer;
    return true;
}

// When the clock runs out, which takes minutes, all that went before counts as ordered.
static void start_afresh(mc_history *history) {
    for (const mc_shadow *shadow = history->shadows; shadow; shadow = shadow->next) {
        for (size_t i = 0; i <= shadow->size >> shadow->shift; i++) {
            if (shadow->cells[i].write || shadow->cells[i].read) {
                shadow->cells[i] = (mc_cell){0};
            }
        }
    }
    if (history->runs.size > 0) {
        run *first = (run *)history->runs.data;
        const run *last = (run *)(history->runs.data + history->runs.size) - 1;
        *first = (run){last->command, last->first_group + last->count - 1, 1, 1};
        history->runs.size = sizeof(run);
    }
    history->now = history->chain_start = history->command_start = history->group_start = 1;
    history->barrier_time = history->meeting_time = history->atomic_time = 1;
    history->has_forgotten = true;
}

uint32_t mc_history_tick(mc_history *history) {
    if (history->now == LAST_TIME) {
        start_afresh(history);
    }
    return ++history->now;
}

void mc_history_start_command(mc_history *history, mc_order order) {
    history->command_start = mc_history_tick(history);
    history->chain_start = order == MC_AFTER_PREVIOUS ? history->chain_start : history->now;
    history->has_fenced = false;
}

void mc_history_start_group(mc_history *history, const mc_command *command, uint64_t group) {
    history->group_start = history->barrier_time = mc_history_tick(history);
    history->has_forgotten = false;
    run *last = history->runs.size ? (run *)(history->runs.data + history->runs.size) - 1 : NULL;
    if (last && group > 0 && last->time + last->count == history->now) {
        last->count++;
    } else {
        mc_text_append(&history->runs, &(run){command, group, history->now, 1}, sizeof(run));
    }
}

const mc_command *mc_history_find(const mc_history *history, uint32_t time, uint64_t *group) {
    const run *runs = (const run *)history->runs.data;
    size_t i = history->runs.size / sizeof *runs - 1;
    while (i > 0 && runs[i].time > time) {
        i--;
    }
    *group = runs[i].first_group + MC_MIN(time - runs[i].time, runs[i].count - 1);
    return runs[i].command;
}
