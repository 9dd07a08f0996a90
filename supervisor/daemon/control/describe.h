/* Nodes, ends and lines as the reports of `status`, `why` and `events` have them in common. */
#ifndef DAEMON_CONTROL_DESCRIBE_H
#define DAEMON_CONTROL_DESCRIBE_H

#include "core/history.h"
#include "daemon/control/verbs.h"

enum {
    CAUSES_SHOWN = 12, /* of a longer chain, those at its two ends */
    LINES_SHOWN = 15,  /* of one run */
};

/* "process", "group" or "pool". */
const char *node_type(const struct node *node);
/* The same, or "router". */
const char *section_type(enum section_kind kind);
/* As opposed to a normal end, or one that another's crash brought about. */
bool last_end_is_own_crash(const struct node *node);

/* The NOTE column: the core's words, then what the worker last said, then other modules' notes. */
void describe_note(struct control *control, const struct node *node, uint64_t now, struct buf *out);
/* Its kind, name and state, and a worker's pid. */
json_t *describe_briefly(const struct node *node);
/* Adds the fields that `status --json` has for the node. */
void describe_node(struct control *control, const struct node *node, json_t *item);
/* Adds when and how it ended, and the chain of causes from the nearest to the first. */
void describe_end(struct control *control, const struct end *end, json_t *item);
/* The launch's last lines, as an array of strings. */
json_t *describe_lines(struct control *control, const char *name, uint64_t launch);

enum detail { WITHOUT_OUTPUT, WITH_OUTPUT };

/* An item of kind `end`. */
json_t *describe_end_of(struct control *control, const struct node *node, const struct end *end,
                        enum detail detail);
/* An array of the node's last ends, newest first. Earlier runs' incidents fill it up. */
json_t *describe_ends(struct control *control, const struct node *node, enum detail detail);

#endif
