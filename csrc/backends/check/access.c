// Judges an access: where it falls, who makes it, and whether what it reads was ever written.
#include <dlfcn.h>

#include "backends/check/memory.h"
#include "backends/check/watch.h"

enum { PAGE_BYTES = 4096 };

static bool holds(const mc_span *span, uintptr_t address, size_t size) {
    size_t offset = address - span->start;
    return offset < span->size && size <= span->size - offset;
}

// The span grows as far into the kernel's image as the kernel is seen to read.
static bool reaches_constants(mc_watch *watch, uintptr_t address, size_t size) {
    Dl_info found;
    uintptr_t last = address + size - 1;
    watch->worker->may_stop = false;
    bool is_ours = address >= watch->code_start && dladdr((void *)last, &found) &&
                   (uintptr_t)found.dli_fbase == watch->code_start;
    watch->worker->may_stop = true;
    if (is_ours) {
        watch->constants.size = MC_ROUND_UP(last + 1, PAGE_BYTES) - watch->code_start;
        mc_span_set_short_cuts(&watch->constants);
    }
    return is_ours;
}

static const mc_span *search_spans(mc_watch *watch, uintptr_t address, size_t size) {
    const mc_span *unwatched[] = {&watch->stacks, &watch->records, &watch->constants};
    for (size_t i = 0; i < MC_COUNT(unwatched); i++) {
        if (holds(unwatched[i], address, size)) {
            return unwatched[i];
        }
    }
    for (size_t i = 0; i < watch->span_count; i++) {
        if (holds(&watch->spans[i], address, size)) {
            return &watch->spans[i];
        }
    }
    return reaches_constants(watch, address, size) ? &watch->constants : NULL;
}

static __attribute__((noinline)) const mc_span *find_span(mc_watch *watch, mc_access access,
                                                          const void *site) {
    const mc_span **recent = mc_recent_span(watch, (uintptr_t)site);
    const mc_span *span = search_spans(watch, access.address, access.size);
    if (span) {
        return *recent = span;
    }
    if (watch->finding.kind == MC_ERROR_NONE) {
        access.span = (*recent)->kind == MC_SPAN_UNWATCHED ? NULL : *recent;
        mc_report_out_of_bounds(watch, &access);
    }
    mc_check_stop(watch);
    return *recent;
}

static void check_marks(mc_watch *watch, const mc_access *access) {
    const mc_span *span = access->span;
    size_t offset = span->offset + (access->address - span->start);
    if (access->is_write) {
        mc_check_mark_written(span->unwritten, offset, access->size, watch->turns != NULL);
        return;
    }
    size_t size = span->has_padding ? 1 : access->size;
    size_t found = mc_check_first_marked(span->unwritten, offset, size);
    if (found < size) {
        mc_report_uninitialized(
            watch, &(mc_access){span, access->address + found, 1, access->stamp, false});
    }
}

// Returns MC_MAX_GROUP_SIZE if there is none from `thread` on.
static uint32_t next_live_thread(const mc_cpu_arena *arena, uint32_t thread) {
    uint32_t count = arena->group_size[0] * arena->group_size[1] * arena->group_size[2];
    while (thread < count && arena->retired && arena->retired[thread]) {
        thread++;
    }
    return thread < count ? thread : MC_MAX_GROUP_SIZE;
}

static uint32_t acting_thread(const mc_cpu_arena *arena) {
    return arena->running == MC_CPU_WHOLE_GROUP ? next_live_thread(arena, 0) % MC_MAX_GROUP_SIZE
                                                : (uint32_t)arena->running;
}

// What conflicts with any thread's read does with one of the first two, unless some have written.
static __attribute__((noinline)) void repeat_for_group(mc_watch *watch, mc_access access,
                                                       const void *site) {
    uint32_t thread = mc_stamp_thread(access.stamp);
    while ((thread = next_live_thread(watch->arena, thread + 1)) < MC_MAX_GROUP_SIZE) {
        access.stamp = mc_make_stamp(watch, thread, site) | (access.stamp & MC_ATOMIC);
        if (access.is_write && !mc_stamp_is_atomic(access.stamp)) {
            mc_check_add_writer(watch, &access);
        } else {
            mc_check_history(watch, &access);
            if (watch->writers.count == 0) {
                return;
            }
        }
    }
}

void mc_check_access(mc_watch *watch, uintptr_t address, size_t size, const void *site,
                     bool is_write, bool is_atomic) {
    mc_stamp stamp = mc_make_stamp(watch, acting_thread(watch->arena), site);
    mc_access access = {*mc_recent_span(watch, (uintptr_t)site), address, size,
                        stamp | (is_atomic ? MC_ATOMIC : 0), is_write};
    if (is_write && watch->repeat.access.span) {
        mc_check_settle_repeat(watch);
    }
    if (!holds(access.span, address, size)) {
        access.span = find_span(watch, access, site);
    }
    if (access.span->kind == MC_SPAN_UNWATCHED) {
        return;
    }
    if (watch->is_trial && is_write && !access.span->shadow) {
        mc_check_stop(watch); // it could not be undone, as the memory was declared read-only
    }
    if (is_atomic && watch->turns && access.span->kind == MC_SPAN_BUFFER) {
        mc_turns_await(watch->turns, watch->seat);
    }
    if (access.span->shadow) {
        mc_check_history(watch, &access);
        if (watch->arena->running == MC_CPU_WHOLE_GROUP) {
            repeat_for_group(watch, access, site);
        }
    }
    if (access.span->unwritten) {
        check_marks(watch, &access);
    }
}

void mc_check_alignment(mc_watch *watch, uintptr_t address, size_t alignment, const void *site) {
    mc_access access = {NULL, address, 1, mc_make_stamp(watch, acting_thread(watch->arena), site),
                        false};
    access.span = find_span(watch, access, site);
    if (access.span->kind == MC_SPAN_UNWATCHED) {
        return;
    }
    if (watch->finding.kind == MC_ERROR_NONE) {
        mc_report_misaligned(watch, &access, alignment);
    }
    mc_check_stop(watch);
}
