/* `coppicectl reload NAME`: has workers read their own configs again, one at a time. */
#ifndef CORE_REFRESH_H
#define CORE_REFRESH_H

#include "core/roll.h"

struct refresh {
    name_list workers;
    size_t done;
    uint64_t errand; /* that of the worker at hand, or 0 */
};

/* Returns why they cannot be reloaded, or null. */
const char *refresh_admit(struct tree *tree, const unit_list *named);
void refresh_plan(struct tree *tree, struct refresh *refresh, const unit_list *named);
/* Returns why it has failed, or null. It has succeeded once all the workers are done. */
const char *refresh_advance(struct tree *tree, struct refresh *refresh);

#endif
