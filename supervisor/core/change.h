/* What a change to a watched file sets off. */
#ifndef CORE_CHANGE_H
#define CORE_CHANGE_H

#include "core/roll.h"

/* Restarts the workers within `top` that a change at `at` concerns, or adds them to `roll`. */
void change_take_up(struct tree *tree, struct unit *top, const char *file, uint64_t at,
                    struct roll *roll);

#endif
