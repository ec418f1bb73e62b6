// The state of the check device while a command runs, which its files share.
#ifndef MC_BACKENDS_CHECK_WATCH_H
#define MC_BACKENDS_CHECK_WATCH_H

#include "backends/check/history.h"
#include "backends/cpu/executor.h"

enum {
    MC_CHECK_THREADGROUP_GAP = 64 << 10,
    MC_CHECK_VALUE_STRIDE = 16 << 10,
    MC_CHECK_SITES = 1024,
    MC_CHECK_PAGE = 4096,
    MC_CHECK_LARGEST_REPEAT = 64,
};

typedef enum { MC_SPAN_BUFFER, MC_SPAN_VALUE, MC_SPAN_THREADGROUP } mc_span_kind;

// Memory that the command may touch.
typedef struct {
    uintptr_t start;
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
    mc_history history;
    uintptr_t code_start;
    mc_cpu_arena *arena;
    mc_worker *worker;
    const mc_step *step;
    size_t section_entry; // where the history begins
    uint64_t next_group;

    mc_span *spans;
    size_t span_count;
    const mc_span *recent[MC_CHECK_SITES]; // the span that a site touched last
    uintptr_t constant_page;               // of the kernel's own data, touched last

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

    _Alignas(64) uint8_t values[MC_MAX_BUFFERS + 1][MC_CHECK_VALUE_STRIDE];
} mc_watch;

// access.c. All run inside the worker's task, and abandon it at a finding.
mc_cpu_hooks mc_check_hooks(mc_watch *watch);
mc_fiber_observer mc_check_observer(mc_watch *watch);
void mc_check_transfer(mc_watch *watch, const mc_span *span, bool is_write);

// report.c. Each sets watch->finding.
void mc_report_out_of_bounds(mc_watch *watch, const mc_access *access);
void mc_report_misaligned(mc_watch *watch, const mc_access *access, size_t alignment);
void mc_report_uninitialized(mc_watch *watch, const mc_access *access);
void mc_report_race(mc_watch *watch, const mc_access *access, mc_stamp earlier, bool earlier_wrote);
void mc_report_barrier(mc_watch *watch, mc_stamp one, mc_stamp other);

// The address that the sites in a dispatch's stamps count from.
uintptr_t mc_check_code_start(const mc_command *dispatch);

#endif
