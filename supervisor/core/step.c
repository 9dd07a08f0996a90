/* What any part of the core may do in a step. It calls none of them. */
#include "core/internal.h"

void emit(struct tree *tree, struct effect effect)
{
    VEC_PUSH(tree->effects, effect);
}

const char *step_text(struct tree *tree, const char *format, ...)
{
    struct buf text = {0};
    va_list args;
    va_start(args, format);
    buf_vprintf(&text, format, args);
    va_end(args);
    char *kept = buf_take(&text);
    VEC_PUSH(&tree->texts, kept);
    return kept;
}

void step_note_change(struct tree *tree, struct unit *unit)
{
    if (!unit->changed) {
        unit->changed = true;
        VEC_PUSH(&tree->changed, unit);
    }
}

struct unit *unit_find(const struct tree *tree, const char *name)
{
    return table_get_name(&tree->units, name);
}

bool tree_is_stopping(const struct tree *tree)
{
    return tree->life == LIFE_STOPPING || tree->life == LIFE_OVER;
}
