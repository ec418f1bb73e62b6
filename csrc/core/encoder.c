#include "core/encoder.h"

#include <stdlib.h>

#include "core/device.h"
#include "core/storage.h"

enum { REMEMBERED_ALLOCATIONS = 32 };

typedef struct {
    mc_storage *storage; // the root is a user
    size_t encoded_uses;
} allocation;

// A recording, or a scope with none around it, is a root: it collects the commands of the scopes
// inside it.
struct mc_scope {
    mc_device *device;
    mc_scope_kind kind;
    mc_scope *below; // on this thread's stack, which all devices share
    mc_scope *root;  // NULL outside all blocks
    size_t mark;     // the length of the root's list on entry
    // For a root.
    mc_list list;
    mc_graph *graph;
    mc_ticket *ticket;
    size_t concurrent_depth, call_depth;
    bool section_started, call_started;
    allocation allocations[REMEMBERED_ALLOCATIONS];
    size_t allocation_count;
};

static _Thread_local mc_scope *top;

static mc_scope *innermost(const mc_device *device) {
    mc_scope *scope = top;
    while (scope && scope->device != device) {
        scope = scope->below;
    }
    return scope;
}

static mc_scope *current_root(const mc_device *device) {
    const mc_scope *scope = innermost(device);
    return scope ? scope->root : NULL;
}

bool mc_encoder_is_open(const mc_device *device) { return current_root(device) != NULL; }

bool mc_encoder_forbid(const mc_device *device, const char *action, mc_error *error) {
    static const char *const NAMES[] = {"dev.command_buffer()", "dev.record()", "dev.concurrent()",
                                        "an operator"};
    const mc_scope *root = current_root(device);
    return !root ||
           mc_fail(error, MC_ERROR_STATE,
                   "cannot %s inside %s, where launches are encoded and do not run yet; do "
                   "it before or after the block",
                   action, NAMES[root->kind]);
}

mc_ticket *mc_encoder_ticket(const mc_device *device) {
    mc_scope *root = current_root(device);
    if (!root || root->graph) {
        return NULL;
    }
    root->ticket = root->ticket ? root->ticket : mc_ticket_new(root->device);
    root->ticket->references++;
    return root->ticket;
}

mc_scope *mc_scope_enter(mc_device *device, mc_scope_kind kind, mc_graph *graph, mc_error *error) {
    if (!mc_device_check_usable(device, error)) {
        return NULL;
    }
    mc_scope *root = kind == MC_SCOPE_RECORD ? NULL : current_root(device);
    mc_scope *scope = mc_alloc(sizeof *scope);
    root = root ? root : scope;
    *scope = (mc_scope){.device = device,
                        .kind = kind,
                        .below = top,
                        .root = kind == MC_SCOPE_OUTSIDE ? NULL : root,
                        .mark = root->list.count,
                        .graph = graph};
    if (graph) {
        graph->references++;
    }
    if (kind == MC_SCOPE_CONCURRENT) {
        root->concurrent_depth++;
    } else if (kind == MC_SCOPE_CALL && root->concurrent_depth > 0) {
        root->call_depth++;
    }
    return top = scope;
}

bool mc_scope_check_innermost(const mc_scope *scope, mc_error *error) {
    return innermost(scope->device) == scope ||
           mc_fail(error, MC_ERROR_STATE,
                   "a block must be left by the thread that entered it, innermost block first");
}

bool mc_scope_is_empty(const mc_scope *scope) {
    return !scope->root || scope->root->list.count == scope->mark;
}

static bool touches_host_memory(const mc_list *list) {
    for (size_t i = 0; i < list->count; i++) {
        const mc_command *command = list->entries[i].command;
        for (size_t j = 0; j < command->argument_count; j++) {
            const mc_storage *storage = command->arguments[j].storage;
            if (storage && mc_storage_is_shared_with_host(storage)) {
                return true;
            }
        }
    }
    return false;
}

static bool submit_loose(mc_device *device, const mc_list *list, mc_error *error) {
    return mc_queue_submit(device, list, NULL, error) &&
           (!touches_host_memory(list) || mc_queue_synchronize(device, error));
}

static bool commit_root(mc_scope *root, mc_error *error) {
    if (root->graph) {
        root->graph->list = root->list;
        root->list = (mc_list){0};
        return mc_graph_seal(root->graph, error);
    }
    return root->ticket ? mc_queue_submit(root->device, &root->list, root->ticket, error)
                        : submit_loose(root->device, &root->list, error);
}

mc_storage *mc_encoder_allocate(mc_device *device, size_t size, mc_error *error) {
    mc_scope *root = current_root(device);
    // A graph's buffers may carry values from one replay to the next, so each keeps its own memory.
    if (!root || root->graph || root->concurrent_depth > 0) {
        return mc_storage_new(device, size, MC_FOR_DEVICE, error);
    }
    for (size_t i = 0; i < REMEMBERED_ALLOCATIONS; i++) {
        mc_storage *storage = root->allocations[i].storage;
        if (storage && storage->size == size &&
            storage->users == root->allocations[i].encoded_uses + 1) {
            mc_storage_use(storage);
            return storage;
        }
    }
    mc_storage *storage = mc_storage_new(device, size, MC_FOR_DEVICE, error);
    if (storage) {
        allocation *oldest = &root->allocations[root->allocation_count++ % REMEMBERED_ALLOCATIONS];
        mc_storage_unuse(oldest->storage);
        mc_storage_use(storage);
        *oldest = (allocation){storage, 0};
    }
    return storage;
}

static void count_uses(mc_scope *root, const mc_command *command) {
    for (size_t i = 0; i < REMEMBERED_ALLOCATIONS && root->allocations[i].storage; i++) {
        for (size_t j = 0; j < command->argument_count; j++) {
            root->allocations[i].encoded_uses +=
                command->arguments[j].storage == root->allocations[i].storage;
        }
    }
}

static void forget_allocations(mc_scope *root) {
    for (size_t i = 0; i < REMEMBERED_ALLOCATIONS; i++) {
        mc_storage_unuse(root->allocations[i].storage);
        root->allocations[i].storage = NULL;
    }
    root->allocation_count = 0;
}

static void discard(mc_scope *root, size_t mark) {
    forget_allocations(root);
    for (size_t i = root->list.count; i > mark; i--) {
        if (root->list.entries[i - 1].command->kind == MC_COMMAND_REPLAY) {
            mc_graph_rewind(root->list.entries[i - 1].command);
        }
    }
    mc_list_truncate(&root->list, mark);
    root->section_started = false;
}

bool mc_scope_exit(mc_scope *scope, bool commit, mc_error *error) {
    mc_scope **link = &top, *root = scope->root;
    while (*link != scope) {
        link = &(*link)->below;
    }
    *link = scope->below;
    if (scope->kind == MC_SCOPE_CONCURRENT) {
        root->section_started &= --root->concurrent_depth > 0;
    } else if (scope->kind == MC_SCOPE_CALL && root->concurrent_depth > 0) {
        root->call_started &= --root->call_depth > 0;
    }
    if (!commit && root) {
        discard(root, scope->mark);
    }
    bool ok = !commit || root != scope || commit_root(root, error);
    forget_allocations(scope);
    mc_list_free(&scope->list);
    mc_ticket_release(scope->ticket);
    if (scope->graph) {
        mc_graph_release(scope->graph);
    }
    free(scope);
    return ok;
}

// `own` is the order that the command has within its call.
static mc_order next_order(mc_scope *root, const mc_command *command, mc_order own) {
    if (root->concurrent_depth == 0) {
        return own;
    }
    mc_order order = root->call_started ? MC_AFTER_PREVIOUS : MC_CONCURRENT;
    bool replay = command->kind == MC_COMMAND_REPLAY;
    order = root->section_started && !replay ? order : MC_AFTER_ALL;
    root->section_started = !replay;
    root->call_started = true;
    return order;
}

// Appends all of the call or none of it.
static bool append_call(mc_scope *root, const mc_list *call, bool adopt, mc_error *error) {
    size_t mark = root->list.count;
    bool ok = true;
    for (size_t i = 0; ok && i < call->count; i++) {
        mc_command *command = call->entries[i].command;
        mc_order order = next_order(root, command, call->entries[i].order);
        if (adopt) {
            command = mc_graph_adopt(root->graph, command, error);
        } else {
            command->references++;
        }
        ok = command && mc_list_add(&root->list, command, order, error);
        if (ok) {
            count_uses(root, command);
        }
    }
    root->call_started &= root->call_depth > 0;
    if (!ok) {
        discard(root, mark);
    }
    return ok;
}

bool mc_encode(mc_device *device, const mc_list *call, mc_error *error) {
    mc_scope *root = current_root(device);
    bool recording = root && root->graph;
    for (size_t i = 0; !recording && i < call->count; i++) {
        const mc_command *command = call->entries[i].command;
        if (command->patch_count > 0) {
            return mc_fail(error, MC_ERROR_TYPE,
                           "Param '%s' gets its value from graph.run(), so it works only inside "
                           "dev.record(); pass a number here",
                           command->patches[0].spec->name);
        }
    }
    return root ? append_call(root, call, recording, error) : submit_loose(device, call, error);
}

bool mc_encode_graph(mc_graph *graph, const mc_assignment *assignments, size_t count,
                     uint64_t repeat, mc_ticket **ticket, mc_error *error) {
    mc_device *device = graph->device;
    mc_scope *root = current_root(device);
    mc_list call = {0};
    bool ok = root && root->graph
                  ? mc_graph_flatten(graph, assignments, count, repeat, root->graph, &call, error)
                  : mc_graph_replay(graph, assignments, count, repeat, &call, error);
    *ticket = NULL;
    if (ok && root) {
        *ticket = mc_encoder_ticket(device);
        ok = append_call(root, &call, false, error);
    } else if (ok) {
        *ticket = mc_ticket_new(device);
        ok = mc_queue_submit(device, &call, *ticket, error);
    }
    mc_list_free(&call);
    return ok;
}
