#include "base/host.h"

#include <dlfcn.h>
#include <glob.h>
#include <string.h>
#include <time.h>

#include "base/text.h"

mc_host mc_the_host;

void *mc_host_unlock(void) { return mc_the_host.unlock ? mc_the_host.unlock() : NULL; }

void mc_host_lock(void *token) {
    if (mc_the_host.lock) {
        mc_the_host.lock(token);
    }
}

bool mc_host_interrupted(mc_error *error) {
    if (!mc_the_host.interrupted || !mc_the_host.interrupted()) {
        return false;
    }
    mc_fail(error, MC_ERROR_INTERRUPTED, "interrupted");
    return true;
}

void mc_host_warn(const char *format, ...) {
    mc_text message = {0};
    va_list arguments;
    va_start(arguments, format);
    mc_text_vprintf(&message, format, arguments);
    va_end(arguments);
    if (mc_the_host.warn) {
        mc_the_host.warn(mc_text_string(&message));
    }
    mc_text_free(&message);
}

static void *open_match(const char *root, const char *pattern) {
    mc_text full = {0};
    for (const char *c = root; *c; c++) {
        mc_text_add(&full, strchr("\\*?[", *c) ? "\\" : "");
        mc_text_append(&full, c, 1);
    }
    mc_text_printf(&full, "%s%s", *root ? "/" : "", pattern);
    void *library = NULL;
    glob_t matches = {0};
    if (!full.failed && glob(full.data, 0, NULL, &matches) == 0) {
        // Matches are sorted, so the last is usually the newest version.
        for (size_t i = matches.gl_pathc; i > 0 && !library; i--) {
            library = dlopen(matches.gl_pathv[i - 1], RTLD_NOW | RTLD_LOCAL);
        }
    }
    globfree(&matches);
    mc_text_free(&full);
    return library;
}

void *mc_host_open_library(const char *const *patterns) {
    void *library = NULL;
    for (; *patterns && !library; patterns++) {
        const char *pattern = *patterns;
        // macOS keeps its system libraries in a shared cache, where a glob cannot see them.
        if (!strchr(pattern, '/') || (pattern[0] == '/' && !strpbrk(pattern, "*?["))) {
            library = dlopen(pattern, RTLD_NOW | RTLD_LOCAL);
        } else if (pattern[0] == '/') {
            library = open_match("", pattern);
        } else {
            const char *const *root = mc_the_host.package_roots;
            for (; root && *root && !library; root++) {
                library = open_match(*root, pattern);
            }
        }
    }
    return library;
}

double mc_host_seconds(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec + 1e-9 * (double)now.tv_nsec;
}
