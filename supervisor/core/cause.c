/* Chains of causes, and each unit's last ends. */
#include "core/internal.h"

struct cause *cause_make(struct bytes subject, struct bytes text)
{
    struct cause *cause = xcalloc(1, sizeof *cause + subject.size + text.size + 2);
    char *strings = (char *)(cause + 1);
    cause->references = 1;
    cause->subject = subject.size ? memcpy(strings, subject.data, subject.size) : "";
    cause->text = text.size ? memcpy(strings + subject.size + 1, text.data, text.size) : "";
    return cause;
}

struct cause *cause_new(struct tree *tree, enum cause_kind kind, const struct unit *subject,
                        struct cause *because, const char *format, ...)
{
    struct buf text = {0};
    va_list args;
    va_start(args, format);
    buf_vprintf(&text, format, args);
    va_end(args);
    struct cause *cause = cause_make(bytes_of(subject->node.name), bytes_in(&text));
    buf_free(&text);
    cause->kind = kind;
    cause->incident = because ? because->incident : ++tree->last_incident;
    cause->at = tree->now;
    cause->is_housekeeping = kind == CAUSE_RELOAD || kind == CAUSE_SCALE || kind == CAUSE_MEMORY ||
                             kind == CAUSE_IDLE ||
                             (kind == CAUSE_REQUIRES && because && because->is_housekeeping);
    cause_hold(&cause->because, because);
    return cause;
}

void cause_release(struct cause *cause)
{
    while (cause && !--cause->references) {
        struct cause *because = cause->because;
        free(cause);
        cause = because;
    }
}

void cause_hold(struct cause **holder, struct cause *cause)
{
    if (cause)
        cause->references++;
    cause_release(*holder);
    *holder = cause;
}

static void free_ends(struct kept_end **from)
{
    while (*from) {
        struct kept_end *kept = *from;
        *from = kept->older;
        cause_release(kept->end.cause);
        free(kept);
    }
}

void history_add(struct tree *tree, struct unit *unit, struct end end)
{
    struct kept_end *kept = xmalloc(sizeof *kept);
    *kept = (struct kept_end){.end = end, .older = unit->ends};
    kept->end.ended_at = tree->now;
    end.cause->references++;
    unit->ends = kept;
    step_note_change(tree, unit);
    emit(tree,
         (struct effect){
             .kind = EFFECT_ENDED, .node = &unit->node, .launch = end.launch, .end = &kept->end});

    struct kept_end **surplus = &kept->older;
    for (int count = 1; *surplus && count < ENDS_KEPT; count++)
        surplus = &(*surplus)->older;
    free_ends(surplus);
}

void history_free(struct unit *unit)
{
    free_ends(&unit->ends);
    for (size_t kind = 0; kind < ERRAND_KINDS; kind++)
        cause_hold(&unit->outcomes[kind], NULL);
}

const struct end *node_end(const struct node *node, size_t age)
{
    const struct kept_end *kept = unit_of(node)->ends;
    for (; kept && age; age--)
        kept = kept->older;
    return kept ? &kept->end : NULL;
}
