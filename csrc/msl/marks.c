// The check device gives inlined library code the last line of the user's that came before it. In a
// template, g++ names a line only if that has code of its own. So a call that touches memory or
// waits is given some:
//     simdgroup_load(m, p)  ->  (::mc::cpu::mark_line(), simdgroup_load(m, p))
#include "msl/lowering.h"

static bool needs_mark(const mc_lowering *lowering, const mc_token *name) {
    const mc_spelling *spelling = mc_spelling_of(lowering->stream, name);
    return mc_is_mention(name) && name[1].symbol == '(' && !spelling->names &&
           mc_among(spelling->text, "threadgroup_barrier simdgroup_load simdgroup_store "
                                    "atomic_load* atomic_store* atomic_fetch_* atomic_exchange* "
                                    "atomic_compare_* atomic_min_* atomic_max_*");
}

void mc_plan_marks(mc_lowering *lowering, mc_range range) {
    const mc_token *tokens = lowering->tokens;
    for (uint32_t at = range.begin; at < range.end; at++) {
        if (!needs_mark(lowering, &tokens[at])) {
            continue;
        }
        uint32_t start = at;
        while (start > range.begin &&
               (tokens[start - 1].symbol == S_SCOPE || tokens[start - 1].symbol == S_METAL)) {
            start--;
        }
        // After a name, it is being declared or is in another scope.
        const mc_token *before = &tokens[start - 1];
        bool is_call =
            before->kind == MC_LEX_NAME
                ? before->symbol == S_RETURN || before->symbol == S_ELSE
                : before->symbol != '.' && before->symbol != S_ARROW && !mc_closes_angle(before);
        if (is_call && tokens[at + 1].partner < range.end) {
            mc_wrapping_at(lowering, start)->opens_mark = true;
            mc_wrapping_at(lowering, tokens[at + 1].partner)->closers++;
        }
    }
}
