// Puts a translation unit together. The user's code is written first, because that shows which
// headers and swizzles must be declared above it.
#include <stdlib.h>
#include <string.h>

#include "msl/lowering.h"

static const mc_entry_point *find_kernel(const mc_msl_unit *unit, const char *name,
                                         mc_error *error) {
    for (uint32_t i = 0; i < unit->kernels.count; i++) {
        if (strcmp(unit->kernel_names.items[i], name) != 0) {
            continue;
        }
        const mc_entry_point *entry = &unit->kernels.items[i];
        const mc_refusal *refusal = &unit->declarations.items[entry->definition].refusal;
        refusal = refusal->token ? refusal : &unit->declarations.items[entry->declaration].refusal;
        return !refusal->token || mc_refuse(unit, refusal, name, error) ? entry : NULL;
    }
    mc_fail(error, MC_ERROR_KEY, "there is no kernel called '%s'", name);
    return NULL;
}

static void write_swizzles(const mc_lowering *lowering, mc_text *code) {
    for (mc_symbol symbol = 0; symbol < lowering->stream->spellings.count; symbol++) {
        const char *name = lowering->stream->spellings.items[symbol].text;
        char lanes[5];
        if ((lowering->usage[symbol] & MC_SWIZZLED) && mc_read_swizzle(name, lanes)) {
            mc_text_printf(code, "__MC_SWIZZLE(%s", name);
            for (const char *lane = lanes; *lane; lane++) {
                mc_text_printf(code, ", %c", *lane);
            }
            mc_text_add(code, ")\n");
        }
    }
}

static bool write_prologue(const mc_lowering *lowering, mc_text *code) {
    const mc_source *source = lowering->stream->source;
    mc_text_printf(code, "#define __MC_FAST_MATH %d\n#define __MC_FLOAT64 %d\n", source->fast_math,
                   source->float64);
    mc_text_add(code, lowering->has_designators ? MC_MSL_DESIGNATORS_MARK : "");
    mc_text_add(code, lowering->has_safe_math ? "#include <mc/safe_math.h>\n" : "");
    mc_text_add(code, "#include <mc/base.h>\n");
    if (!mc_write_includes(lowering, code)) {
        return false;
    }
    mc_text_add(code, lowering->has_barrier ? "#include <mc/barrier.h>\n" : "");
    if (lowering->has_storage) {
        mc_text_printf(code, "#include <mc/%s/threadgroup.h>\n",
                       lowering->unit->target == MC_MSL_CUDA ? "cuda" : "cpu");
    }
    mc_text_add(code, "#include <mc/lowered.h>\n");
    mc_text_add(code, lowering->kernel ? "#include <mc/reflect.h>\n" : "");
    write_swizzles(lowering, code);
    return true;
}

// NVRTC takes a name in another script only as \U escapes. File names are left as they are.
static void append_escaped(mc_text *code, const char *text) {
    const char *copied = text;
    for (const char *at = text; *at; at++) {
        uint32_t character = 0;
        size_t length = mc_decode_utf8(at, &character);
        if (length) {
            mc_text_append(code, copied, (size_t)(at - copied));
            mc_text_printf(code, "\\U%08x", character);
            copied = at + length;
            at = copied - 1;
        } else if (at[0] == '\n' && at[1] == '#' && at[2] == 'l') {
            at += strcspn(at + 1, "\n");
        }
    }
    mc_text_add(code, copied);
}

static bool write_unit(mc_lowering *lowering, const mc_entry_point *entry, mc_text *code,
                       size_t *buffer_count) {
    const mc_msl_unit *unit = lowering->unit;
    for (uint32_t i = 1; i < unit->declarations.count && !lowering->failed; i++) {
        const mc_declaration *declaration = &unit->declarations.items[i];
        if (lowering->reached[i] && declaration->kind != MC_DECLARES_KERNEL_INSTANCE) {
            mc_write_declaration(lowering, declaration);
        }
    }
    if (lowering->failed || (entry && !mc_write_entry(lowering, entry, buffer_count)) ||
        !mc_text_check(&lowering->text, lowering->error) || !write_prologue(lowering, code)) {
        return false;
    }
    mc_text_add(code, "namespace msl {");
    if (unit->target == MC_MSL_CUDA) {
        append_escaped(code, mc_text_string(&lowering->text));
    } else {
        mc_text_add(code, mc_text_string(&lowering->text));
    }
    mc_text_add(code, entry ? "} __MC_REFLECTION(::msl::__mc_describe)" : "}");
    mc_text_add(code, "\n#line 1 \"<mtlcompute>\"\n");
    return mc_text_check(code, lowering->error);
}

bool mc_msl_lower(const mc_msl_unit *unit, const char *kernel, const mc_constant *constants,
                  size_t constant_count, mc_text *code, size_t *buffer_count, mc_error *error) {
    const mc_entry_point *entry = kernel ? find_kernel(unit, kernel, error) : NULL;
    if (kernel && !entry) {
        return false;
    }
    mc_lowering lowering = {
        .unit = unit,
        .stream = &unit->stream,
        .tokens = unit->stream.tokens.items,
        .setting = {.unit = unit,
                    .given = constants,
                    .given_count = constant_count,
                    .error = error},
        .kernel = kernel,
        .error = error,
        .reached = calloc(unit->declarations.count, sizeof(bool)),
        .usage = calloc(unit->stream.spellings.count, 1),
    };
    size_t count = 0;
    bool ok = ((lowering.reached && lowering.usage) || mc_msl_out_of_memory(error)) &&
              mc_reach(&lowering, entry) && write_unit(&lowering, entry, code, &count);
    if (buffer_count) {
        *buffer_count = count;
    }
    free(lowering.reached);
    free(lowering.usage);
    free(lowering.wrappings);
    mc_text_free(&lowering.text);
    return ok;
}
