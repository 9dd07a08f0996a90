/* From the names that a user typed to nodes. */
#ifndef DAEMON_CONTROL_SELECT_H
#define DAEMON_CONTROL_SELECT_H

#include "base/table.h"
#include "core/tree.h"
#include "daemon/control/request.h"

/* Names, not nodes, since a node may be removed before it is used. A zeroed one is empty. */
struct selection {
    VEC(char *) names; /* each once, in the order given; the root's is "" */
    struct table index;
};

/* Each walks the tree. */
enum { PATTERNS_MAX = 256 };

enum select_scope { SELECT_NODES, SELECT_NODES_AND_ROUTERS };

/*
 * Resolves the request's "names": exact ones, globs, `all`, `group:name` and `group:*`. None
 * means `all`. If one matches nothing, fails the request with the likely intent and returns false.
 */
bool select_names(struct request *request, const struct tree *tree, enum select_scope scope,
                  struct selection *selection);
/* Adds what one such name stands for. False if that is nothing. */
bool select_name(struct selection *selection, const struct tree *tree, enum select_scope scope,
                 const char *name);
void selection_free(struct selection *selection);

/* For a verb that changes things, to which no name must not mean all. If false, it has failed it.
 */
bool request_has_names(struct request *request);

/* False if it was there already. */
bool selection_add(struct selection *selection, const char *name);
bool selection_has(const struct selection *selection, const char *name);
/* Whether it has the node, or a group or pool above it. */
bool selection_covers(const struct selection *selection, const struct node *node);
/* The same for a name, which may be a router's or that of a node that is gone. */
bool selection_covers_name(const struct selection *selection, const struct tree *tree,
                           const char *name);

/* Replaces each group and pool by all that is under it: with itself, or with workers only. */
enum select_depth { SELECT_ALL_BELOW, SELECT_WORKERS_BELOW };
void selection_expand(struct selection *selection, const struct tree *tree,
                      enum select_depth depth);

/* Fails the request with OUTCOME_NO_SUCH_NAME and the nearest name, routers included. */
void select_refuse(struct request *request, const struct tree *tree, const char *name);

#endif
