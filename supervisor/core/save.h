/*
 * The tree as records of base/record.h, from which a new supervisor carries on. A later record of a
 * unit replaces the earlier ones. Commands in progress are not saved: their callers are gone.
 */
#ifndef CORE_SAVE_H
#define CORE_SAVE_H

#include "base/bytes.h"
#include "core/tree.h"

typedef VEC(struct spec *) spec_list;

/* Appends all of it. Returns the configs that a restore will need, valid until the next step. */
const spec_list *tree_save_all(struct tree *tree, struct buf *out);
/*
 * Call it after each step, and keep what it appends before carrying out the effects. False if only
 * tree_save_all() will do, as after a reload.
 */
bool tree_save_step(struct tree *tree, struct buf *out);
/* Appends, if that matters, that the step's effects have been carried out. */
void tree_save_done(struct tree *tree, struct buf *out);

/* Nothing happens until EVENT_BOOT. Null if the records make no sense to this version. */
struct tree *tree_restore(struct bytes records, const spec_list *specs);
/* Before that boot: how many commands were in progress. */
size_t tree_count_lost_commands(const struct tree *tree);

#endif
