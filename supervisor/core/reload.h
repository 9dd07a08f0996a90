/* What a reload would do. COMMAND_RELOAD does it. */
#ifndef CORE_RELOAD_H
#define CORE_RELOAD_H

#include "core/tree.h"

enum reload_action {
    RELOAD_REMOVE,
    RELOAD_ADD,
    RELOAD_RESTART,
    RELOAD_ROLL,   /* one process at a time, the new beside the old */
    RELOAD_UPDATE, /* in place */
};

struct reload_step {
    enum reload_action action;
    enum section_kind kind;
    char *name;   /* the root's is empty */
    char *reason; /* the keys that differ, or "requires NAME"; may be empty */
};

typedef VEC(struct reload_step) reload_plan;

/* Appends to `plan`, which stays empty if nothing would change. */
void reload_plan_make(const struct tree *tree, const struct spec *spec, reload_plan *plan);
void reload_plan_free(reload_plan *plan);
/* "remove", "add", "restart", "roll" or "update". */
const char *reload_action_name(enum reload_action action);

#endif
