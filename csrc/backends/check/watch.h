// What one worker of the check device knows while a command runs, which its files share.
#ifndef MC_BACKENDS_CHECK_WATCH_H
#define MC_BACKENDS_CHECK_WATCH_H

#include "backends/check/history.h"
#include "backends/check/turns.h"
#include "backends/check/writers.h"
#include "backends/cpu/executor.h"

enum {
    MC_CHECK_THREADGROUP_GAP = 64 << 10,
    MC_CHECK_VALUE_STRIDE = 16 << 10,
    MC_CHECK_SITES = 1024,
    MC_CHECK_LARGEST_REPEAT = 64,
};

typedef enum {
    MC_SPAN_BUFFER,
    MC_SPAN_VALUE,
    MC_SPAN_THREADGROUP,
    MC_SPAN_UNWATCHED, // a stack, the fibers' records, or the kernel's own constants
} mc_span_kind;

// Memory that the command may touch.
typedef struct {
    uintptr_t start;
    // For the short cuts in hooks.c, and accesses of 2^n bytes. A read at an offset below
    // read_limits[n] cannot race. Item number i of that size has the usual cells in `cells` if i
    // is below cell_limits[n].
    size_t read_limits[MC_CPU_ACCESS_SIZES], cell_limits[MC_CPU_ACCESS_SIZES];
    mc_cell *cells;
    mc_stamp *second_reads;

    size_t size;
    mc_shadow *shadow;  // NULL if nothing can race here
    uint8_t *unwritten; // the block's map, or NULL
    size_t offset;      // in the block
    mc_span_kind kind;
    bool has_padding; // so a read may rightly cover bytes that nothing wrote
    const char *name;
    size_t element_size;
} mc_span;

typedef struct {
    const mc_span *span;
    uintptr_t address;
    size_t size;
    mc_stamp stamp;
    bool is_write;
} mc_access;

typedef struct {
    // The history's times as stamps, for the short cuts.
    mc_stamp now, group_start, barrier_time;
    mc_stamp crowded; // no read at or above this needs another beside it
    uintptr_t code_start;
    mc_cpu_arena *arena;

    mc_history history;
    mc_writers writers;
    mc_worker *worker;
    mc_cpu_context task; // where the worker's task waits while groups run
    const mc_step *step;
    size_t section_entry; // where the history begins
    uint64_t next_group, end_group;
    bool is_trial;   // see trial.c
    mc_turns *turns; // in a trial, once other workers have joined
    unsigned seat;

    mc_span *spans;
    size_t span_count;
    mc_span records, stacks, constants;
    const mc_span *recent[MC_CHECK_SITES]; // the span that a site touched last

    // A write over another thread's is harmless if it changes nothing, which we see afterwards.
    struct {
        mc_access access;
        mc_stamp earlier;
        uint8_t before[MC_CHECK_LARGEST_REPEAT];
    } repeat;

    // A read of unwritten memory does not stop the run at once: if the write is still to come, the
    // fault is a race.
    mc_error finding;
    size_t finding_entry;
    bool stops_with_group;
} mc_watch;

// The back end's own state.
typedef struct {
    _Alignas(64) uint8_t values[MC_MAX_BUFFERS + 1][MC_CHECK_VALUE_STRIDE]; // set far apart
    mc_text snapshot;
    struct {
        MC_OWN_CACHE_LINE mc_watch watch;
    } workers[];
} mc_checker;

static inline __attribute__((always_inline)) const mc_span **mc_recent_span(mc_watch *watch,
                                                                            uintptr_t site) {
    return &watch->recent[site / 4 % MC_CHECK_SITES];
}

static inline __attribute__((always_inline)) mc_stamp mc_make_stamp(const mc_watch *watch,
                                                                    uint64_t thread,
                                                                    const void *site) {
    return watch->now | thread << MC_THREAD_SHIFT |
           ((uintptr_t)site - watch->code_start) % (1 << MC_SITE_BITS);
}

static inline void mc_check_stop(const mc_watch *watch) {
    mc_worker_abandon(watch->worker, MC_FAULT_FINDING);
}

// spans.c. Those that return false lack memory.
bool mc_watch_arguments(mc_watch *watch, mc_checker *checker);
void mc_watch_copy_arguments(mc_watch *watch, const mc_watch *leader);
// After either of those, for a dispatch.
bool mc_watch_arena(mc_watch *watch);
// Again whenever its size or its shadow changes.
void mc_span_set_short_cuts(mc_span *span);
// A kernel can cast the const off any view of a buffer that it may write.
bool mc_check_may_change(const mc_command *command, const mc_argument *argument);
// The address that the sites in a dispatch's stamps count from.
uintptr_t mc_check_code_start(const mc_command *dispatch);

// backend.c: forgets all but the clock, which is then at least at `time`.
void mc_watch_end_section(mc_watch *watch, uint32_t time);

// trial.c: runs the dispatch on all workers. False if it is still to be run, with nothing changed.
bool mc_check_try_sharing(mc_executor *executor, const mc_step *step, mc_fault *fault);

// The rest run inside a worker's task, and abandon it at a finding.

// groups.c: goes on to any that watch->turns has.
void mc_check_run_groups(mc_watch *watch, uint64_t first, uint64_t end);
// After each tick.
void mc_watch_note_time(mc_watch *watch);

// hooks.c
extern const mc_cpu_hooks mc_check_hooks;

// access.c
void mc_check_access(mc_watch *watch, uintptr_t address, size_t size, const void *site,
                     bool is_write, bool is_atomic);
void mc_check_alignment(mc_watch *watch, uintptr_t address, size_t alignment, const void *site);

// races.c
void mc_check_history(mc_watch *watch, const mc_access *access);
// After that, for a write that this other thread makes too.
void mc_check_add_writer(mc_watch *watch, const mc_access *access);
// Call it before anything else is written.
void mc_check_settle_repeat(mc_watch *watch);

// report.c. Each sets watch->finding, except in a trial, which it ends.
void mc_report_out_of_bounds(mc_watch *watch, const mc_access *access);
void mc_report_misaligned(mc_watch *watch, const mc_access *access, size_t alignment);
void mc_report_uninitialized(mc_watch *watch, const mc_access *access);
void mc_report_race(mc_watch *watch, const mc_access *access, mc_stamp earlier, bool earlier_wrote);
void mc_report_barrier(mc_watch *watch, mc_stamp one, mc_stamp other);

#endif
