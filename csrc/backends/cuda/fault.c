// A fault in a kernel destroys the whole CUDA context, and the driver reports it from whichever
// call comes next, without saying which kernel it was. So each kernel remembers the last batch
// that launched it, and the suspects are those launched since work was last seen to end well.
#include "backends/cuda/kernel.h"

enum { MAX_SUSPECTS = 8 };

static bool loses_context(int result) {
    switch (result) {
    case CUDA_ERROR_ECC_UNCORRECTABLE:
    case CUDA_ERROR_ILLEGAL_ADDRESS:
    case CUDA_ERROR_LAUNCH_TIMEOUT:
    case CUDA_ERROR_ASSERT:
    case CUDA_ERROR_HARDWARE_STACK_ERROR:
    case CUDA_ERROR_ILLEGAL_INSTRUCTION:
    case CUDA_ERROR_MISALIGNED_ADDRESS:
    case CUDA_ERROR_INVALID_ADDRESS_SPACE:
    case CUDA_ERROR_INVALID_PC:
    case CUDA_ERROR_LAUNCH_FAILED:
        return true;
    default:
        return false;
    }
}

// Returns how many there are, and lists the first few.
static size_t list_suspects(const mc_cuda_device *state, mc_text *names) {
    uint64_t completed = state->completed;
    size_t count = 0;
    for (const mc_cuda_kernel *kernel = state->kernels; kernel; kernel = kernel->next) {
        if (kernel->last_serial > completed && count++ < MAX_SUSPECTS) {
            mc_text_printf(names, "%s'%s'", count > 1 ? ", " : "", kernel->name);
        }
    }
    if (count > MAX_SUSPECTS) {
        mc_text_printf(names, " and %zu more", count - MAX_SUSPECTS);
    }
    return count;
}

static void describe_fault(mc_cuda_device *state, int result) {
    mc_text names = {0};
    size_t count = list_suspects(state, &names);
    const char *subject = count == 0   ? "GPU work other than an mtlcompute kernel"
                          : count == 1 ? "kernel "
                                       : "one of the kernels ";
    mc_fail(&state->fault, MC_ERROR_KERNEL,
            "%s%s faulted: %s (%s). The CUDA context is lost, with every buffer in it, and only a "
            "new process can use this GPU again. Device(\"check\") finds the line of a bad access.",
            subject, mc_text_string(&names), mc_cuda_result_text(result),
            mc_cuda_result_name(result));
    mc_text_free(&names);
}

void mc_cuda_lose(const mc_device *device, int result) {
    mc_cuda_device *state = mc_cuda_state(device);
    pthread_mutex_lock(&state->mutex);
    if (!state->lost) {
        describe_fault(state, result);
        state->lost = true;
    }
    pthread_mutex_unlock(&state->mutex);
}

bool mc_cuda_fail(const mc_device *device, int result, const char *action, mc_error *error) {
    mc_cuda_device *state = mc_cuda_state(device);
    if (state && loses_context(result)) {
        mc_cuda_lose(device, result);
    }
    if (state && state->lost) {
        mc_error_copy(error, &state->fault);
        return false;
    }
    return mc_fail(error, result == CUDA_ERROR_OUT_OF_MEMORY ? MC_ERROR_MEMORY : MC_ERROR_DEVICE,
                   "cuda:%d could not %s: %s (%s)", device->ordinal, action,
                   mc_cuda_result_text(result), mc_cuda_result_name(result));
}
