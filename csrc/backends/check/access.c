// Judges each access of a running kernel.
#include <dlfcn.h>
#include <string.h>

#include "backends/check/lines.h"
#include "backends/check/memory.h"
#include "backends/check/watch.h"
#include "backends/cpu/kernel.h"

#define HOT static inline __attribute__((always_inline))
#define COLD static __attribute__((cold, noinline))

static void stop(const mc_watch *watch) { mc_worker_abandon(watch->worker, MC_FAULT_FINDING); }

HOT mc_stamp make_stamp(const mc_watch *watch, uint32_t thread, const void *site, bool is_atomic) {
    return (mc_stamp)watch->history.now << MC_TIME_SHIFT | (mc_stamp)thread << MC_THREAD_SHIFT |
           (mc_stamp)is_atomic << MC_ATOMIC_BIT |
           ((uintptr_t)site - watch->code_start) % (1 << MC_SITE_BITS);
}

HOT bool holds(const mc_span *span, uintptr_t address, size_t size) {
    size_t offset = address - span->start;
    return offset < span->size && size <= span->size - offset;
}

// A stack, or the fibers' records.
HOT bool is_private(const mc_watch *watch, uintptr_t address) {
    uintptr_t offset = address - (uintptr_t)watch->arena;
    return offset < sizeof(mc_cpu_arena) ||
           offset - MC_CPU_THREADGROUP_END < MC_CPU_ARENA_BYTES - MC_CPU_THREADGROUP_END;
}

static bool is_constant(mc_watch *watch, uintptr_t address) {
    if (address / MC_CHECK_PAGE != watch->constant_page) {
        Dl_info found;
        watch->worker->may_stop = false;
        bool is_ours =
            dladdr((void *)address, &found) && (uintptr_t)found.dli_fbase == watch->code_start;
        watch->worker->may_stop = true;
        watch->constant_page = is_ours ? address / MC_CHECK_PAGE : watch->constant_page;
    }
    return address / MC_CHECK_PAGE == watch->constant_page;
}

HOT const mc_span **recent_span(mc_watch *watch, mc_stamp stamp) {
    return &watch->recent[stamp / 4 % MC_CHECK_SITES];
}

// NULL for the kernel's own constants.
static __attribute__((noinline)) const mc_span *
search_spans(mc_watch *watch, uintptr_t address, size_t size, mc_stamp stamp, bool is_write) {
    for (size_t i = 0; i < watch->span_count; i++) {
        if (holds(&watch->spans[i], address, size)) {
            return *recent_span(watch, stamp) = &watch->spans[i];
        }
    }
    bool is_schedulers = address - (uintptr_t)watch->worker->task_stack < MC_TASK_STACK_BYTES;
    if (size > 0 && !is_schedulers && !is_constant(watch, address)) {
        if (watch->finding.kind == MC_ERROR_NONE) {
            mc_report_out_of_bounds(
                watch, &(mc_access){*recent_span(watch, stamp), address, size, stamp, is_write});
        }
        stop(watch);
    }
    return NULL;
}

COLD void found_race(mc_watch *watch, mc_access access, mc_stamp earlier, bool earlier_wrote) {
    mc_report_race(watch, &access, earlier, earlier_wrote);
    stop(watch);
}

COLD void found_unwritten(mc_watch *watch, mc_access access) {
    if (watch->finding.kind == MC_ERROR_NONE) {
        mc_report_uninitialized(watch, &access);
        watch->stops_with_group = access.span->kind == MC_SPAN_THREADGROUP;
    }
}

COLD void refine(mc_watch *watch, mc_shadow *shadow, size_t offset, size_t size) {
    watch->worker->may_stop = false;
    if (!mc_shadow_refine(shadow, (unsigned)__builtin_ctzll(offset | size))) {
        mc_worker_abandon(watch->worker, MC_FAULT_MEMORY);
    }
    watch->worker->may_stop = true;
}

COLD void expect_repeat(mc_watch *watch, mc_access access, mc_stamp earlier) {
    if (access.size > sizeof watch->repeat.before || mc_stamp_site(access.stamp) == 0) {
        found_race(watch, access, earlier, true);
    }
    watch->repeat.access = access;
    watch->repeat.earlier = earlier;
    memcpy(watch->repeat.before, (void *)access.address, access.size);
}

// Call it before anything else is written.
HOT void settle_repeat(mc_watch *watch) {
    mc_access *access = &watch->repeat.access;
    if (access->span) {
        if (memcmp(watch->repeat.before, (void *)access->address, access->size) != 0) {
            found_race(watch, *access, watch->repeat.earlier, true);
        }
        access->span = NULL;
    }
}

HOT bool is_ordered(const mc_watch *watch, const mc_access *access, mc_stamp earlier) {
    return mc_history_orders(&watch->history, earlier, mc_stamp_thread(access->stamp),
                             access->span->kind == MC_SPAN_THREADGROUP);
}

HOT bool are_atomic(mc_stamp a, mc_stamp b) { return mc_stamp_is_atomic(a & b); }

HOT void read_cell(mc_watch *watch, const mc_access *access, mc_cell *cell) {
    if (!is_ordered(watch, access, cell->write) && !are_atomic(access->stamp, cell->write)) {
        found_race(watch, *access, cell->write, true);
    }
    // A plain read conflicts with more than an atomic one does.
    if (is_ordered(watch, access, cell->read) || mc_stamp_is_atomic(cell->read & ~access->stamp)) {
        cell->read = access->stamp;
    }
}

HOT void write_cell(mc_watch *watch, const mc_access *access, mc_cell *cell) {
    if (!is_ordered(watch, access, cell->write)) {
        if (!are_atomic(access->stamp, cell->write)) {
            expect_repeat(watch, *access, cell->write);
            cell->write = access->stamp;
            return;
        }
    } else {
        cell->write = access->stamp;
    }
    if (!is_ordered(watch, access, cell->read) && !are_atomic(access->stamp, cell->read)) {
        found_race(watch, *access, cell->read, false);
    }
}

HOT void check_history(mc_watch *watch, const mc_access *access) {
    mc_shadow *shadow = access->span->shadow;
    size_t offset = access->address - shadow->start;
    if ((offset | access->size) & ((1U << shadow->shift) - 1)) {
        refine(watch, shadow, offset, access->size);
    }
    mc_cell *first = &shadow->cells[offset >> shadow->shift];
    for (mc_cell *cell = first, *end = first + (access->size >> shadow->shift); cell < end;
         cell++) {
        if (access->is_write) {
            write_cell(watch, access, cell);
        } else {
            read_cell(watch, access, cell);
        }
    }
    if (!access->is_write && mc_stamp_time(first->write) < watch->history.group_start &&
        access->span->kind == MC_SPAN_THREADGROUP && !watch->history.has_forgotten) {
        found_unwritten(watch, *access);
    }
}

HOT void check_marks(mc_watch *watch, const mc_access *access) {
    const mc_span *span = access->span;
    size_t offset = span->offset + (access->address - span->start);
    bool fits_in_a_byte = offset % 8 + access->size <= 8;
    unsigned bits = fits_in_a_byte ? ((1U << access->size) - 1) << offset % 8 : 0;
    if (fits_in_a_byte && !(span->unwritten[offset / 8] & bits)) {
        return;
    }
    if (access->is_write && fits_in_a_byte) {
        span->unwritten[offset / 8] &= (uint8_t)~bits;
    } else if (access->is_write) {
        mc_check_mark(span->unwritten, offset, access->size, false);
    }
    for (size_t i = 0; !access->is_write && i < (span->has_padding ? 1 : access->size); i++) {
        if (mc_check_is_marked(span->unwritten, offset + i)) {
            found_unwritten(watch, (mc_access){span, access->address + i, 1, access->stamp, false});
            return;
        }
    }
}

static __attribute__((noinline)) void check(mc_watch *watch, uintptr_t address, size_t size,
                                            mc_stamp stamp, bool is_write) {
    mc_access access = {*recent_span(watch, stamp), address, size, stamp, is_write};
    if (is_write) {
        settle_repeat(watch);
    }
    if ((!access.span || !holds(access.span, address, size)) &&
        !(access.span = search_spans(watch, address, size, stamp, is_write))) {
        return;
    }
    if (access.span->shadow) {
        check_history(watch, &access);
    }
    if (access.span->unwritten) {
        check_marks(watch, &access);
    }
}

HOT mc_stamp stamp_here(const mc_watch *watch, const void *site, bool is_atomic) {
    return make_stamp(watch, mc_cpu_fiber_at(mc_cpu_stack_pointer()), site, is_atomic);
}

// The cell, if the access is to exactly one, of threadgroup memory that its site has touched
// before.
HOT mc_cell *familiar_cell(mc_watch *watch, uintptr_t address, size_t size, mc_stamp stamp) {
    const mc_span *span = *recent_span(watch, stamp);
    if (!span || span->kind != MC_SPAN_THREADGROUP) {
        return NULL;
    }
    size_t offset = address - span->start;
    bool is_one = size == 1U << span->shadow->shift && !(offset & (size - 1));
    return is_one && holds(span, address, size)
               ? &span->shadow->cells[offset >> span->shadow->shift]
               : NULL;
}

HOT bool is_own_or_settled(const mc_history *history, mc_stamp earlier, mc_stamp stamp) {
    return mc_stamp_time(earlier) < history->barrier_time ||
           mc_stamp_thread(earlier) == mc_stamp_thread(stamp);
}

// These two take a short cut for the commonest access of a kernel with barriers.
static void on_read(void *context, const void *pointer, unsigned long size, const void *site) {
    mc_watch *watch = context;
    const mc_history *history = &watch->history;
    mc_stamp stamp = stamp_here(watch, site, false);
    mc_cell *cell = familiar_cell(watch, (uintptr_t)pointer, size, stamp);
    if (cell && mc_stamp_time(cell->write) >= history->group_start &&
        is_own_or_settled(history, cell->write, stamp) &&
        history->meeting_time < history->barrier_time && !mc_stamp_is_atomic(cell->read)) {
        cell->read = mc_stamp_time(cell->read) < history->barrier_time ? stamp : cell->read;
    } else if (!is_private(watch, (uintptr_t)pointer)) {
        check(watch, (uintptr_t)pointer, size, stamp, false);
    }
}

static void on_write(void *context, const void *pointer, unsigned long size, const void *site) {
    mc_watch *watch = context;
    mc_stamp stamp = stamp_here(watch, site, false);
    mc_cell *cell = familiar_cell(watch, (uintptr_t)pointer, size, stamp);
    if (cell && !watch->repeat.access.span &&
        is_own_or_settled(&watch->history, cell->write, stamp) &&
        is_own_or_settled(&watch->history, cell->read, stamp)) {
        cell->write = stamp;
    } else if (!is_private(watch, (uintptr_t)pointer)) {
        check(watch, (uintptr_t)pointer, size, stamp, true);
    }
}

static void on_transfer(void *watch, void *target, const void *source, int fill, unsigned long size,
                        const void *site) {
    if (source) {
        on_read(watch, source, size, site);
    }
    on_write(watch, target, size, site);
    if (source) {
        memmove(target, source, size);
    } else {
        memset(target, fill, size);
    }
}

static void on_atomic(void *context, void *address, void *value, unsigned long size, int is_write,
                      const void *site) {
    mc_watch *watch = context;
    if (!is_private(watch, (uintptr_t)address)) {
        check(watch, (uintptr_t)address, size, stamp_here(watch, site, true), is_write);
    }
    watch->history.atomic_time = watch->history.now;
    memcpy(is_write ? address : value, is_write ? value : address, size);
}

static void on_fence(void *watch) { ((mc_watch *)watch)->history.has_fenced = true; }

static void on_misaligned(void *context, const void *pointer, unsigned long alignment,
                          const void *site) {
    mc_watch *watch = context;
    uintptr_t address = (uintptr_t)pointer;
    if (address % alignment == 0 || is_private(watch, address) || is_constant(watch, address)) {
        return;
    }
    mc_stamp stamp = stamp_here(watch, site, false);
    const mc_span *span = search_spans(watch, address, 1, stamp, false);
    if (watch->finding.kind == MC_ERROR_NONE) {
        mc_report_misaligned(watch, &(mc_access){span, address, 1, stamp, false}, alignment);
    }
    stop(watch);
}

mc_cpu_hooks mc_check_hooks(mc_watch *watch) {
    return (mc_cpu_hooks){on_read,  on_write,      on_transfer, on_atomic,
                          on_fence, on_misaligned, watch};
}

void mc_check_transfer(mc_watch *watch, const mc_span *span, bool is_write) {
    mc_stamp stamp = (mc_stamp)watch->history.now << MC_TIME_SHIFT;
    if (span->shadow) {
        check_history(watch, &(mc_access){span, span->start, span->size, stamp, is_write});
    }
}

static void group_starts(void *context) {
    mc_watch *watch = context;
    watch->worker->may_stop = false;
    mc_history_start_group(&watch->history, watch->step->command, watch->next_group++);
    if (watch->history.runs.failed) {
        mc_worker_abandon(watch->worker, MC_FAULT_MEMORY);
    }
    watch->worker->may_stop = true;
}

static void lanes_meet(void *context) {
    mc_history *history = &((mc_watch *)context)->history;
    history->meeting_time = mc_history_tick(history);
}

// The compiler may have made several copies of one barrier.
static bool on_one_line(const mc_watch *watch, const void *a, const void *b) {
    void *library = ((mc_cpu_module *)watch->step->command->dispatch.variant)->library;
    watch->worker->may_stop = false;
    mc_place first = mc_check_place_of(library, (uintptr_t)a);
    mc_place second = mc_check_place_of(library, (uintptr_t)b);
    watch->worker->may_stop = true;
    return first.line == second.line && first.path == second.path;
}

static void barrier_opens(void *context, unsigned thread_count) {
    mc_watch *watch = context;
    const mc_cpu_thread *threads = watch->arena->threads;
    const mc_cpu_context *contexts = watch->arena->contexts;
    unsigned first = 0;
    while (threads[first].has_returned) {
        first++;
    }
    const void *site = contexts[first].resume, *twin = site;
    for (unsigned i = first + 1; i < thread_count; i++) {
        const void *other = contexts[i].resume;
        bool same_path = threads[i].path == threads[first].path;
        if ((same_path && (other == site || other == twin)) || threads[i].has_returned) {
            continue;
        }
        if (!same_path || !on_one_line(watch, site, other)) {
            mc_report_barrier(watch, make_stamp(watch, first, site, false),
                              make_stamp(watch, i, other, false));
            stop(watch);
        }
        twin = other;
    }
    watch->history.barrier_time = mc_history_tick(&watch->history);
}

static void group_ends(void *context) {
    mc_watch *watch = context;
    settle_repeat(watch);
    if (watch->stops_with_group) {
        stop(watch);
    }
}

mc_fiber_observer mc_check_observer(mc_watch *watch) {
    return (mc_fiber_observer){group_starts, lanes_meet, barrier_opens, group_ends, watch};
}
