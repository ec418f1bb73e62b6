#include "core/failure.h"

#include <stdlib.h>

#include "core/alarm.h"

struct mc_damage {
    size_t start, end;
    bool sparse;
    mc_failure *cause;
    struct mc_damage *next;
};

// While this is 0, a batch that ended well needs no second look.
static size_t damage_count;

mc_failure *mc_failure_new(const mc_error *error) {
    mc_failure *failure = mc_alloc(sizeof *failure);
    failure->references = 1;
    mc_error_copy(&failure->error, error);
    return failure;
}

mc_failure *mc_failure_retain(mc_failure *failure) {
    if (failure) {
        failure->references++;
    }
    return failure;
}

void mc_failure_release(mc_failure *failure) {
    if (failure && --failure->references == 0) {
        mc_error_clear(&failure->error);
        free(failure);
    }
}

static void add_damage(struct mc_damage **link, size_t start, size_t end, bool sparse,
                       mc_failure *cause) {
    struct mc_damage *damage = mc_alloc(sizeof *damage);
    *damage = (struct mc_damage){start, end, sparse, mc_failure_retain(cause), *link};
    *link = damage;
    damage_count++;
}

static void remove_damage(struct mc_damage **link) {
    struct mc_damage *damage = *link;
    *link = damage->next;
    mc_failure_release(damage->cause);
    free(damage);
    damage_count--;
}

void mc_damage_clear(mc_storage *storage) {
    while (storage->damage) {
        remove_damage(&storage->damage);
    }
}

static bool touches(const struct mc_damage *damage, const mc_argument *range) {
    return range->size > 0 && range->offset < damage->end &&
           damage->start < range->offset + range->size;
}

// A kernel that the user launches after hearing of the failure, with a plain writable pointer, may
// or may not overwrite all that it is given. We take it that it does.
static bool is_repaired_by(const struct mc_damage *damage, const mc_argument *range,
                           uint64_t serial) {
    bool informed = damage->cause->reported && serial > damage->cause->reported_after;
    bool replaces = range->access & MC_REPLACES || (informed && !(range->access & MC_READS));
    bool same_gaps = damage->sparse && damage->start == range->offset &&
                     damage->end == range->offset + range->size;
    return range->access & MC_WRITES && replaces && (!(range->access & MC_SPARSE) || same_gaps);
}

static mc_failure *inherited_failure(const mc_command *command, uint64_t serial) {
    for (size_t i = 0; i < command->argument_count; i++) {
        const mc_argument *range = &command->arguments[i];
        const struct mc_damage *damage = range->storage ? range->storage->damage : NULL;
        for (; damage; damage = damage->next) {
            bool may_read = range->access & MC_READS ||
                            (range->access & MC_WRITES && !(range->access & MC_REPLACES) &&
                             !is_repaired_by(damage, range, serial));
            if (may_read && touches(damage, range)) {
                return damage->cause;
            }
        }
    }
    return NULL;
}

static void repair(const mc_argument *range, uint64_t serial) {
    size_t start = range->offset, end = range->offset + range->size;
    for (struct mc_damage **link = &range->storage->damage; *link;) {
        struct mc_damage *damage = *link;
        if (!touches(damage, range) || !is_repaired_by(damage, range, serial)) {
            link = &damage->next;
            continue;
        }
        if (damage->start < start) {
            add_damage(&damage->next, damage->start, start, damage->sparse, damage->cause);
        }
        if (damage->end > end) {
            add_damage(&damage->next, end, damage->end, damage->sparse, damage->cause);
        }
        remove_damage(link);
    }
}

static void spoil(const mc_argument *range, mc_failure *cause) {
    size_t start = range->offset, end = MC_MIN(range->offset + range->size, range->storage->size);
    for (const struct mc_damage *damage = range->storage->damage; damage; damage = damage->next) {
        if (damage->start <= start && damage->end >= end) {
            return;
        }
    }
    add_damage(&range->storage->damage, start, end, range->access & MC_SPARSE, cause);
}

typedef struct {
    uint64_t serial, newest;
    mc_failure *failure; // the batch's first
} assessment;

static void assess_command(assessment *state, const mc_command *command, bool skipped) {
    mc_failure *cause = skipped ? state->failure : NULL;
    mc_error error = {0};
    if (command->alarm && mc_alarm_rang(command->alarm, state->serial, state->newest, &error)) {
        state->failure = state->failure ? state->failure : mc_failure_new(&error);
        cause = state->failure;
        mc_error_clear(&error);
    }
    cause = cause ? cause : inherited_failure(command, state->serial);
    for (size_t i = 0; i < command->argument_count; i++) {
        const mc_argument *range = &command->arguments[i];
        if (!range->storage || !(range->access & MC_WRITES) || range->size == 0) {
            continue;
        }
        if (cause) {
            spoil(range, cause);
        } else {
            repair(range, state->serial);
        }
    }
}

static void assess_replay(assessment *state, const mc_command *replay, bool skipped) {
    const mc_list *list = &replay->replay.graph->list;
    // Damage can travel from the end of one repeat to the start of the next, until it settles.
    size_t before = SIZE_MAX;
    for (uint64_t pass = 0; pass < replay->replay.count && before != damage_count; pass++) {
        before = damage_count;
        for (size_t i = 0; i < list->count; i++) {
            assess_command(state, list->entries[i].command, skipped);
        }
    }
}

mc_failure *mc_damage_assess(const mc_batch *batch, uint64_t newest) {
    bool failed = batch->error.kind != MC_ERROR_NONE;
    if (!failed && damage_count == 0 && !mc_alarms_in_use()) {
        return NULL;
    }
    assessment state = {batch->serial, newest, failed ? mc_failure_new(&batch->error) : NULL};
    for (size_t i = 0; i < batch->list.count; i++) {
        const mc_command *command = batch->list.entries[i].command;
        bool skipped = failed && i >= batch->failed_entry;
        if (command->kind == MC_COMMAND_REPLAY) {
            assess_replay(&state, command, skipped);
        } else {
            assess_command(&state, command, skipped);
        }
    }
    return state.failure;
}

bool mc_damage_check(const mc_argument *range, mc_error *error) {
    for (const struct mc_damage *damage = range->storage->damage; damage; damage = damage->next) {
        if (touches(damage, range)) {
            mc_text message = {0};
            mc_text_printf(
                &message,
                "%s\nThis buffer was to hold a result of that work, so it cannot be read "
                "until it is overwritten.",
                damage->cause->error.message);
            mc_error whole = damage->cause->error;
            whole.message = message.data ? message.data : whole.message;
            mc_error_copy(error, &whole);
            mc_text_free(&message);
            return false;
        }
    }
    return true;
}
