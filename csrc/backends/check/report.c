// Puts findings into words: a sentence, then the user's line for each access that it speaks of.
#include <stdlib.h>

#include "backends/check/lines.h"
#include "backends/check/watch.h"
#include "backends/cpu/kernel.h"

enum { NEAR_BYTES = 4096 };

static const uint64_t FURTHEST_INDEX_BYTES = (uint64_t)1 << 40;

// Who made an access, and where in the source.
typedef struct {
    const mc_command *command;
    const mc_kernel *kernel; // NULL for a copy or a fill
    uint64_t group;
    uint32_t thread[3];
    mc_place place;
} party;

static party identify(const mc_watch *watch, mc_stamp stamp) {
    party who = {0};
    who.command = mc_history_find(&watch->history, mc_stamp_time(stamp), &who.group);
    if (who.command->kind != MC_COMMAND_DISPATCH) {
        return who;
    }
    who.kernel = who.command->dispatch.kernel;
    const mc_grid *grid = &who.command->dispatch.grid;
    uint64_t group = who.group;
    uint32_t index = mc_stamp_thread(stamp);
    for (int axis = 0; axis < 3; axis++) {
        uint32_t origin = (uint32_t)(group % grid->groups[axis]) * grid->group_size[axis];
        uint32_t size = MC_MIN(grid->group_size[axis], grid->threads[axis] - origin);
        who.thread[axis] = origin + index % size;
        group /= grid->groups[axis];
        index /= size;
    }
    const mc_cpu_module *module = who.command->dispatch.variant;
    who.place =
        mc_check_place_of(module->library, mc_check_code_start(who.command) + mc_stamp_site(stamp));
    return who;
}

static void write_party(mc_text *text, const party *who) {
    if (who->kernel) {
        mc_text_printf(text, "thread (%u, %u, %u) of kernel '%s'", who->thread[0], who->thread[1],
                       who->thread[2], who->kernel->name);
    } else {
        mc_text_add(text, who->command->kind == MC_COMMAND_COPY ? "a copy" : "a fill");
    }
}

static void write_element(mc_text *text, const mc_span *span, uintptr_t address) {
    int64_t offset = (int64_t)(address - span->start), size = (int64_t)span->element_size;
    int64_t index = offset / size - (offset % size < 0);
    mc_text_printf(text, "%s[%lld]", span->name, (long long)index);
}

static void write_line(mc_text *text, const party *who, const char *label) {
    if (who->kernel && who->place.line > 0) {
        mc_text_add(text, "\n");
        mc_write_diagnostic(text, &who->kernel->library->source, who->place, "note", label);
    }
}

static const char *verb(mc_stamp stamp, bool is_write) {
    static const char *const VERBS[] = {"read", "wrote", "atomically read", "atomically wrote"};
    return VERBS[2 * mc_stamp_is_atomic(stamp) + is_write];
}

// Reporting allocates, so the task must not be cancelled from here to `conclude`.
static party begin(const mc_watch *watch, mc_text *text, const char *finding, mc_stamp stamp) {
    if (watch->is_trial) {
        mc_check_stop(watch);
    }
    watch->worker->may_stop = false;
    party who = identify(watch, stamp);
    mc_text_printf(text, "%s: ", finding);
    write_party(text, &who);
    return who;
}

static void conclude(mc_watch *watch, mc_text *text, const char *finding, const party *who) {
    if (watch->finding.kind == MC_ERROR_NONE) {
        watch->finding_entry = watch->step->entry;
    }
    mc_fail(&watch->finding, MC_ERROR_CHECK, "%s", mc_text_string(text));
    watch->finding.finding = finding;
    watch->finding.line = (int)who->place.line;
    for (int axis = 0; axis < 3; axis++) {
        watch->finding.thread[axis] = who->thread[axis];
    }
    mc_text_free(text);
    watch->worker->may_stop = true;
}

static uint64_t distance(const mc_span *span, uintptr_t address) {
    if (address < span->start) {
        return span->start - address;
    }
    return address - span->start < span->size ? 0 : address - span->start - span->size;
}

// An unsigned index that went below zero lands 2^32 elements further on.
static uint64_t index_distance(const mc_span *span, const mc_access *access) {
    uint64_t direct = distance(span, access->address);
    uint64_t wrapped = distance(span, access->address - ((uint64_t)span->element_size << 32));
    uint64_t cast = distance(span, access->address - ((uint64_t)access->size << 32));
    return MC_MIN(direct, MC_MIN(wrapped, cast));
}

// The one that the same code touched last, unless the address is just outside another. NULL if
// it was no index that went wrong.
static const mc_span *intended_span(const mc_watch *watch, const mc_access *access) {
    const mc_span *nearest = access->span;
    for (const mc_span *span = watch->spans; span < watch->spans + watch->span_count; span++) {
        if (!nearest || index_distance(span, access) < index_distance(nearest, access)) {
            nearest = span;
        }
    }
    if (access->address < NEAR_BYTES && (!nearest || nearest->start != 0)) {
        return NULL;
    }
    bool is_clear = nearest && index_distance(nearest, access) < NEAR_BYTES &&
                    (!access->span || index_distance(access->span, access) >= NEAR_BYTES);
    bool is_in_reach = nearest && index_distance(nearest, access) < FURTHEST_INDEX_BYTES;
    return is_clear || (!access->span && is_in_reach) ? nearest : access->span;
}

static void write_extent(mc_text *text, const mc_span *span, const mc_access *access) {
    size_t count = span->size / span->element_size;
    if (span->start == 0) {
        mc_text_printf(text, ", but '%s' is a null buffer", span->name);
        return;
    }
    if (access->size > span->element_size) {
        mc_text_printf(text, " and on, %zu bytes in all", access->size);
    }
    static const char *const KINDS[] = {"the buffer", "the value passed for",
                                        "the threadgroup array"};
    mc_text_printf(text, ", but %s '%s' holds %zu element%s", KINDS[span->kind], span->name, count,
                   count == 1 ? "" : "s");
}

void mc_report_out_of_bounds(mc_watch *watch, const mc_access *access) {
    mc_text text = {0};
    party who = begin(watch, &text, "out-of-bounds", access->stamp);
    mc_text_printf(&text, " %s ", verb(access->stamp, access->is_write));
    const mc_span *span = intended_span(watch, access);
    if (span) {
        write_element(&text, span, access->address);
        write_extent(&text, span, access);
    } else {
        mc_text_printf(&text, "address 0x%llx%s", (unsigned long long)access->address,
                       access->address < NEAR_BYTES ? ", through a null pointer" : "");
    }
    write_line(&text, &who, access->is_write ? "written here" : "read here");
    conclude(watch, &text, "out-of-bounds", &who);
}

void mc_report_misaligned(mc_watch *watch, const mc_access *access, size_t alignment) {
    mc_text text = {0};
    party who = begin(watch, &text, "misaligned", access->stamp);
    mc_text_add(&text, " used ");
    write_element(&text, access->span, access->address);
    mc_text_printf(&text,
                   " as a type that must start at a multiple of %zu bytes, and it is %zu past one; "
                   "use a packed_ vector, or single elements",
                   alignment, access->address % alignment);
    write_line(&text, &who, "used here");
    conclude(watch, &text, "misaligned", &who);
}

void mc_report_uninitialized(mc_watch *watch, const mc_access *access) {
    if (watch->finding.kind != MC_ERROR_NONE) {
        return;
    }
    watch->stops_with_group = access->span->kind == MC_SPAN_THREADGROUP;
    mc_text text = {0};
    party who = begin(watch, &text, "uninitialized", access->stamp);
    mc_text_printf(&text, " %s ", verb(access->stamp, false));
    write_element(&text, access->span, access->address);
    mc_text_add(&text, access->span->kind == MC_SPAN_THREADGROUP
                           ? ", which no thread of its group wrote; threadgroup memory does not "
                             "start as zero"
                           : ", which nothing wrote; dev.empty does not fill a buffer, dev.zeros "
                             "does");
    write_line(&text, &who, "read here");
    conclude(watch, &text, "uninitialized", &who);
}

static const char *race_remedy(const mc_watch *watch, mc_stamp earlier) {
    if (mc_stamp_time(earlier) >= watch->history.group_start) {
        return "with no barrier between them";
    }
    if (mc_stamp_time(earlier) >= watch->history.command_start) {
        return "in another threadgroup, which no barrier can order; use atomics or two launches";
    }
    return "in the same dev.concurrent() block";
}

void mc_report_race(mc_watch *watch, const mc_access *access, mc_stamp earlier,
                    bool earlier_wrote) {
    mc_text text = {0};
    party who = begin(watch, &text, "race", access->stamp);
    party other = identify(watch, earlier);
    mc_text_printf(&text, " %s ", verb(access->stamp, access->is_write));
    if (who.kernel) {
        write_element(&text, access->span, access->address);
    } else {
        mc_text_add(&text, "a buffer");
    }
    mc_text_add(&text, ", and ");
    write_party(&text, &other);
    mc_text_printf(&text, " %s it, %s", verb(earlier, earlier_wrote), race_remedy(watch, earlier));
    write_line(&text, &who, access->is_write ? "written here" : "read here");
    write_line(&text, &other, earlier_wrote ? "the other write" : "the other read");
    conclude(watch, &text, "race", who.kernel ? &who : &other);
    // What the earlier command wrote is in doubt too.
    watch->finding_entry = MC_MIN(watch->finding_entry, watch->section_entry);
}

void mc_report_barrier(mc_watch *watch, mc_stamp one, mc_stamp other) {
    mc_text text = {0};
    party first = begin(watch, &text, "barrier", one), second = identify(watch, other);
    bool is_one = first.place.line == second.place.line && first.place.path == second.place.path;
    mc_text_printf(&text,
                   " and thread (%u, %u, %u) of the same group %s; all must reach each barrier by "
                   "the same branches and loop iterations",
                   second.thread[0], second.thread[1], second.thread[2],
                   is_one ? "came to one barrier by different ways" : "wait at different barriers");
    write_line(&text, &first, is_one ? "both wait here" : "one waits here");
    if (!is_one) {
        write_line(&text, &second, "the other waits here");
    }
    conclude(watch, &text, "barrier", &first);
}
