// Debugging information differs between systems, and reading it takes another tool. The .loc
// directives that it is made from are the same everywhere. So each one that points into the user's
// code gets a label, and the labels go into a table. Those that point into our headers are passed
// over, which gives an inlined library function the line of the statement that calls it.
#include "backends/check/lines.h"

#include <dlfcn.h>
#include <stdlib.h>
#include <string.h>

#ifdef __APPLE__
#define LOCAL "Lmc_"
#define TABLE "_mc_lines"
#else
#define LOCAL ".Lmc_"
#define TABLE "mc_lines"
#endif

enum { MAX_FILES = 4096 };

typedef struct {
    uintptr_t address; // 0 ends the table
    const char *path;
    uint64_t line;
} table_row;

typedef struct {
    mc_text *code;
    mc_text rows, paths;
    size_t row_count;
    bool is_users[MAX_FILES];
    unsigned long file, line; // of the last row
    bool in_new_function;
} editor;

// Appends the next string on the line as it is spelt, without its quotes. Returns what follows.
static const char *read_string(const char *text, const char *end, mc_text *string) {
    const char *start = memchr(text, '"', (size_t)(end - text));
    if (!start) {
        return end;
    }
    for (text = ++start; text < end && *text != '"';) {
        text += *text == '\\' && text + 1 < end ? 2 : 1;
    }
    mc_text_append(string, start, (size_t)(text - start));
    return text + (text < end);
}

// .file 3 ["directory"] "name" [md5 0x...], where the compiler's own directory is "."
static void note_file(editor *edit, const char *text, const char *end) {
    unsigned long number = strtoul(text, (char **)&text, 10);
    mc_text path = {0}, name = {0};
    read_string(read_string(text, end, &path), end, &name);
    if (name.size > 0) {
        if (mc_text_string(&path)[0] != '/' || name.data[0] == '/') {
            mc_text_free(&path);
        }
        mc_text_printf(&path, "%s%s", path.size > 1 ? "/" : "", name.data);
    }
    const char *spelling = mc_text_string(&path);
    if (number > 0 && number < MAX_FILES && !edit->is_users[number] &&
        !strstr(spelling, "mtlcompute/include/mc/") && !strstr(spelling, "<stdin>") &&
        strcmp(spelling, "-") != 0) {
        edit->is_users[number] = true;
        mc_text_printf(&edit->paths, LOCAL "path%lu: .asciz \"%s\"\n", number, spelling);
    }
    mc_text_free(&path);
    mc_text_free(&name);
}

// .loc 3 17 ...
static void note_location(editor *edit, const char *text) {
    unsigned long file = strtoul(text, (char **)&text, 10), line = strtoul(text, NULL, 10);
    bool is_users = file < MAX_FILES && edit->is_users[file] && line > 0;
    if (edit->in_new_function || (is_users && (file != edit->file || line != edit->line))) {
        edit->in_new_function = false;
        edit->file = is_users ? file : 0;
        edit->line = is_users ? line : 0;
        mc_text_printf(edit->code, LOCAL "%zu:\n", edit->row_count);
        mc_text_printf(&edit->rows, ".quad " LOCAL "%zu, " LOCAL "path%lu, %lu\n",
                       edit->row_count++, edit->file, edit->line);
    }
}

static const char *after_directive(const char *text, const char *directive) {
    size_t length = strlen(directive);
    return !strncmp(text, directive, length) && (text[length] == ' ' || text[length] == '\t')
               ? text + length
               : NULL;
}

void mc_check_add_line_table(const mc_text *assembly, mc_text *edited) {
    editor edit = {.code = edited};
    for (const char *text = mc_text_string(assembly); *text;) {
        const char *end = text + strcspn(text, "\n"), *word = text + strspn(text, " \t"), *rest;
        if ((rest = after_directive(word, ".loc"))) {
            note_location(&edit, rest);
        } else if ((rest = after_directive(word, ".file"))) {
            note_file(&edit, rest, end);
        } else if (*text == '_') {
            edit.in_new_function = true; // every symbol of ours is mangled or reserved
        }
        end += *end != '\0';
        mc_text_append(edited, text, (size_t)(end - text));
        text = end;
    }
    mc_text_printf(edited,
                   "\n.data\n.p2align 3\n.globl " TABLE "\n" TABLE ":\n%s.quad 0\n" LOCAL
                   "path0: .byte 0\n%s",
                   mc_text_string(&edit.rows), mc_text_string(&edit.paths));
    edited->failed |= edit.rows.failed || edit.paths.failed;
    mc_text_free(&edit.rows);
    mc_text_free(&edit.paths);
}

mc_place mc_check_place_of(void *library, uintptr_t site) {
    const table_row *best = NULL;
    for (const table_row *row = dlsym(library, "mc_lines"); row && row->address; row++) {
        if (row->address < site && (!best || row->address >= best->address)) {
            best = row;
        }
    }
    return best ? (mc_place){best->path, (uint32_t)best->line, 0} : (mc_place){"", 0, 0};
}
