// A growing run of bytes, always followed by a NUL.
#ifndef MC_BASE_TEXT_H
#define MC_BASE_TEXT_H

#include <stdarg.h>
#include <stddef.h>

#include "base/error.h"

// Start from {0}. When memory runs out, `failed` is set and later appends do nothing, so a
// writer checks once, at the end, with mc_text_check.
typedef struct {
    char *data;
    size_t size;
    size_t capacity;
    bool failed;
} mc_text;

void mc_text_append(mc_text *text, const void *data, size_t size);
void mc_text_add(mc_text *text, const char *string);
void mc_text_printf(mc_text *text, const char *format, ...) MC_PRINTF(2);
void mc_text_vprintf(mc_text *text, const char *format, va_list arguments);
const char *mc_text_string(const mc_text *text); // "" while empty
bool mc_text_check(const mc_text *text, mc_error *error);
void mc_text_free(mc_text *text);

// Appends a regular file. Returns 0 or an errno value: EFBIG above `limit` bytes.
int mc_text_read_file(mc_text *text, const char *path, size_t limit);

#endif
