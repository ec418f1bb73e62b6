// The check device: the cpu device with one worker, whose kernels report every access they make.
#include "core/backend.h"

#include <stdlib.h>
#include <string.h>

#include "backends/check/lines.h"
#include "backends/check/memory.h"
#include "backends/check/watch.h"
#include "backends/cpu/commands.h"
#include "backends/cpu/kernel.h"
#include "backends/cpu/machine.h"
#include "backends/cpu/memory.h"
#include "backends/lowered.h"

// Optimised a little, for speed, but with each statement's code kept together and in order.
static const mc_cpu_target TARGET = {
    .recipe.options =
        {"-O1 -D__MC_CHECK=1 -fsanitize=thread,alignment -foptimize-sibling-calls",
         "-g -gdwarf-4 -gno-variable-location-views -fno-reorder-blocks -fno-tree-sink "
         "-fno-tree-loop-im -fno-sanitize-undefined-trap-on-error "
         "--param=tsan-instrument-func-entry-exit=0",
         "-gline-tables-only -gdwarf-4 -fdebug-compilation-dir=. -fno-sanitize-trap=alignment "
         "-fno-max-type-align -fno-sanitize-thread-func-entry-exit "
         "-mllvm -tsan-instrument-read-before-write -mllvm -enable-tail-merge=false "
         "-mllvm -simplifycfg-hoist-common=false -mllvm -simplifycfg-sink-common=false"},
    .recipe.edit_assembly = mc_check_add_line_table,
    .form = MC_MSL_CHECKED,
    .threadgroup_gap = MC_CHECK_THREADGROUP_GAP,
};

static bool has_padding(const mc_type *type) {
    while (type->kind == MC_TYPE_ARRAY) {
        type = type->element;
    }
    size_t lanes = type->kind == MC_TYPE_VECTOR ? type->count : 1;
    bool is_plain = type->kind == MC_TYPE_SCALAR || type->kind == MC_TYPE_VECTOR;
    // Bytes are how kernels spell "anything".
    return !is_plain || type->size == 1 || type->size != lanes * mc_scalars[type->scalar].size;
}

// Memory that nothing writes needs no history.
static bool can_race(const mc_step *step, const mc_argument *argument) {
    for (size_t i = 0; i < step->command->argument_count; i++) {
        const mc_argument *other = &step->command->arguments[i];
        if (other->storage == argument->storage && other->access & MC_WRITES) {
            return true;
        }
    }
    return step->has_company && argument->access != 0;
}

static bool add_argument(mc_watch *watch, size_t index, const mc_parameter *parameter) {
    const mc_argument *argument = &watch->step->command->arguments[index];
    const mc_storage *storage = argument->storage;
    void *address = mc_cpu_argument_address(watch->step, index);
    if (!storage && address) {
        address = memcpy(watch->values[index + 1], address, argument->size); // to stand apart
    }
    mc_span *span = &watch->spans[watch->span_count++];
    *span = (mc_span){.start = (uintptr_t)address,
                      .size = argument->size,
                      .unwritten = storage ? mc_check_unwritten(storage) : NULL,
                      .offset = argument->offset,
                      .kind = storage ? MC_SPAN_BUFFER : MC_SPAN_VALUE,
                      .has_padding = parameter && has_padding(parameter->type),
                      .name = parameter ? parameter->name : "",
                      .element_size = parameter ? MC_MAX(parameter->type->size, 1) : 1};
    if (!storage || !can_race(watch->step, argument) || (!parameter && !watch->step->has_company)) {
        return true;
    }
    span->shadow =
        mc_history_shadow(&watch->history, (uintptr_t)storage->block.host, storage->size);
    return span->shadow != NULL;
}

static bool add_threadgroup(mc_watch *watch, const void *start, size_t size, const char *name,
                            size_t element_size) {
    mc_shadow *shadow = mc_history_shadow(&watch->history, (uintptr_t)start, size);
    watch->spans[watch->span_count++] = (mc_span){.start = (uintptr_t)start,
                                                  .size = size,
                                                  .shadow = shadow,
                                                  .kind = MC_SPAN_THREADGROUP,
                                                  .name = name,
                                                  .element_size = MC_MAX(element_size, 1)};
    return shadow != NULL;
}

static bool add_threadgroup_memory(mc_watch *watch, const mc_cpu_array *arrays) {
    const mc_command *command = watch->step->command;
    bool ok = true;
    for (const mc_cpu_array *array = arrays; ok && array; array = array->next) {
        ok = add_threadgroup(watch, (char *)watch->arena + array->offset, array->size, array->name,
                             array->element_size);
    }
    mc_cpu_place_threadgroup_memory(command, MC_CHECK_THREADGROUP_GAP, watch->arena);
    const mc_cpu_module *module = command->dispatch.variant;
    for (const mc_cpu_slot *slot = module->program->slots; ok && slot->name; slot++) {
        ok = add_threadgroup(watch, watch->arena->threadgroup[slot->index],
                             (size_t)command->dispatch.threadgroup_units[slot->index] * 16,
                             slot->name, slot->element_size);
    }
    return ok;
}

static void run_groups(mc_worker *worker, const void *work, uint64_t first, uint64_t end) {
    (void)worker;
    mc_watch *watch = (mc_watch *)work;
    const mc_cpu_module *module = watch->step->command->dispatch.variant;
    mc_fiber_observer observer = mc_check_observer(watch);
    mc_fibers_run(watch->arena, module->program, first, end, &observer);
}

static mc_fault dispatch(mc_watch *watch) {
    const mc_command *command = watch->step->command;
    const mc_kernel *kernel = command->dispatch.kernel;
    const mc_cpu_program *program = ((mc_cpu_module *)command->dispatch.variant)->program;
    const mc_cpu_array *arrays = program->arrays ? *program->arrays : NULL;
    const uint32_t *size = command->dispatch.grid.group_size,
                   *groups = command->dispatch.grid.groups;
    size_t most_spans = command->argument_count + MC_MAX_BUFFERS;
    for (const mc_cpu_array *array = arrays; array; array = array->next) {
        most_spans++;
    }
    watch->spans = mc_realloc(watch->spans, most_spans * sizeof *watch->spans);
    bool ok = mc_fibers_reserve(&watch->worker->fibers, size[0] * size[1] * size[2]);
    watch->arena = watch->worker->fibers.arena;
    for (size_t i = 0; ok && i < command->argument_count; i++) {
        ok = add_argument(watch, i, &kernel->signature.parameters[i]);
    }
    if (!ok || !add_threadgroup_memory(watch, arrays)) {
        return (mc_fault){MC_FAULT_MEMORY, 0};
    }
    mc_cpu_describe_launch(watch->step, &watch->arena->launch);
    for (size_t i = 0; i < command->argument_count; i++) {
        watch->arena->launch.buffers[i] = (void *)watch->spans[i].start;
    }
    memset((void *)watch->recent, 0, sizeof watch->recent);
    watch->code_start = mc_check_code_start(command);
    watch->constant_page = watch->code_start / MC_CHECK_PAGE;
    watch->next_group = 0;
    *program->hooks = mc_check_hooks(watch);
    return mc_worker_run(watch->worker, run_groups, watch, 0,
                         (uint64_t)groups[0] * groups[1] * groups[2],
                         kernel->library->source.fast_math);
}

static void note_transfer(mc_worker *worker, const void *work, uint64_t first, uint64_t end) {
    (void)worker;
    mc_watch *watch = (mc_watch *)work;
    for (uint64_t i = first; i < end; i++) {
        mc_check_transfer(watch, &watch->spans[i], i + 1 == end);
    }
}

static mc_fault watch_transfer(mc_watch *watch) {
    const mc_command *command = watch->step->command;
    bool is_copy = command->kind == MC_COMMAND_COPY;
    watch->spans = mc_realloc(watch->spans, 2 * sizeof *watch->spans);
    mc_history_start_group(&watch->history, command, 0);
    if (watch->history.runs.failed || !add_argument(watch, 0, NULL) ||
        (is_copy && !add_argument(watch, 1, NULL))) {
        return (mc_fault){MC_FAULT_MEMORY, 0};
    }
    const mc_span *source = &watch->spans[0], *target = &watch->spans[is_copy];
    mc_check_copy_marks(target->unwritten, target->offset, is_copy ? source->unwritten : NULL,
                        source->offset, target->size);
    return mc_worker_run(watch->worker, note_transfer, watch, 0, watch->span_count, false);
}

// Ends the history, and fails the batch if there was a finding in it.
static bool end_section(mc_watch *watch, mc_batch *batch) {
    bool is_clean = watch->finding.kind == MC_ERROR_NONE;
    if (!is_clean) {
        mc_error_copy(&batch->error, &watch->finding);
        batch->failed_entry = watch->finding_entry;
    }
    mc_error_clear(&watch->finding);
    mc_history_clear(&watch->history);
    watch->repeat.access.span = NULL;
    watch->stops_with_group = false;
    return is_clean;
}

static bool run_step(mc_executor *executor, const mc_step *step, mc_batch *batch) {
    mc_watch *watch = executor->runner_state;
    const mc_command *command = step->command;
    if (step->order == MC_AFTER_ALL) {
        if (!end_section(watch, batch)) {
            return false;
        }
        watch->section_entry = step->entry;
    }
    if (command->kind == MC_COMMAND_DISCARD) {
        const mc_argument *whole = &command->arguments[0];
        mc_check_mark(mc_check_unwritten(whole->storage), whole->offset, whole->size, true);
        return true;
    }
    watch->worker = &executor->team.members[0].worker;
    watch->step = step;
    watch->span_count = 0;
    mc_history_start_command(&watch->history, step->order);
    bool is_dispatch = command->kind == MC_COMMAND_DISPATCH;
    // After a finding, end_batch replaces this error.
    return mc_cpu_report_fault(step, is_dispatch ? dispatch(watch) : watch_transfer(watch),
                               batch) &&
           (is_dispatch || mc_cpu_run_step(executor, step, batch));
}

static void end_batch(mc_executor *executor, mc_batch *batch) {
    end_section(executor->runner_state, batch);
}

static bool open_device(mc_device *device, mc_error *error) {
    static const mc_runner RUNNER = {run_step, end_batch};
    mc_watch *watch = aligned_alloc(_Alignof(mc_watch), sizeof *watch);
    if (!watch) {
        return mc_cpu_fail_to_allocate(sizeof *watch, error);
    }
    if (!mc_cpu_describe(&device->info, error) || !mc_executor_open(device, &RUNNER, 1, error)) {
        free(watch);
        return false;
    }
    ((mc_executor *)device->native)->runner_state = memset(watch, 0, offsetof(mc_watch, values));
    return true;
}

// The parent's thread may have been anywhere, so nothing that it held can be freed.
static void after_fork(mc_device *device) {
    mc_executor_after_fork(device);
    memset(((mc_executor *)device->native)->runner_state, 0, offsetof(mc_watch, values));
}

static bool build(mc_kernel *kernel, mc_error *error) {
    return mc_cpu_build(kernel, &TARGET, error);
}

static bool prepare(mc_command *dispatch, mc_error *error) {
    return mc_cpu_prepare(dispatch, &TARGET, error);
}

const mc_backend mc_check_backend = {
    .name = "check",
    .tracks_writes = true,
    .count = mc_cpu_count,
    .open = open_device,
    .after_fork = after_fork,
    .allocate = mc_check_allocate,
    .import = mc_cpu_import,
    .release = mc_check_release,
    .write = mc_check_write,
    .compile = mc_cpu_compile_library,
    .verify = mc_cpu_verify,
    .list_constants = mc_lowered_list_constants,
    .build = build,
    .free_kernel = mc_cpu_free_kernel,
    .free_library = mc_lowered_free_library,
    .prepare = prepare,
    .submit = mc_executor_submit,
    .wait = mc_executor_wait,
    .cancel = mc_executor_cancel,
};
