#include "base/error.h"

#include <stdlib.h>

#include "base/memory.h"
#include "base/text.h"

bool mc_fail(mc_error *error, mc_error_kind kind, const char *format, ...) {
    mc_text message = {0};
    va_list arguments;
    va_start(arguments, format);
    mc_text_vprintf(&message, format, arguments);
    va_end(arguments);
    mc_error_clear(error);
    error->kind = kind;
    error->message = message.data ? message.data : mc_strdup("");
    return false;
}

void mc_error_copy(mc_error *target, const mc_error *source) {
    mc_error_clear(target);
    *target = *source;
    target->message = source->message ? mc_strdup(source->message) : NULL;
}

void mc_error_clear(mc_error *error) {
    free(error->message);
    *error = (mc_error){0};
}
