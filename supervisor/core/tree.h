/* The supervision tree: every decision, with no system call and no clock. Times are in ms. */
#ifndef CORE_TREE_H
#define CORE_TREE_H

#include "core/event.h"

#define NO_DEADLINE UINT64_MAX

enum node_kind { NODE_GROUP, NODE_POOL, NODE_WORKER };

typedef VEC(struct node *) node_list;

/* What the shell may read of a group, pool or worker. A routee is a worker in a pool. */
struct node {
    enum node_kind kind;
    enum state state;
    char *name;
    const struct section *section; /* a routee's is its pool's */
    unsigned instance;             /* a routee's, from 1; else 0 */
    struct node *parent;
    node_list members;
    uint64_t state_since;
    uint64_t restarts;
};

struct tree;
struct cause;

/* Nothing happens until EVENT_BOOT. `seed` drives the jitter. */
struct tree *tree_create(struct spec *spec, uint64_t seed);
void tree_free(struct tree *tree);

/* Replaces the contents of `effects`. Carry them all out before the next step. */
void tree_step(struct tree *tree, const struct event *event, uint64_t now, effect_list *effects);
/* When EVENT_TICK is next due, or NO_DEADLINE. */
uint64_t tree_deadline(const struct tree *tree);
/* Some launch has a deadline, so lost time must be noticed and told with EVENT_LATE. */
bool tree_times_a_process(const struct tree *tree);

struct spec *tree_spec(const struct tree *tree);
/* For a section of the tree's spec: itself, or the earlier one to which it was rolled back. */
const struct section *tree_section_in_force(const struct tree *tree, const struct section *section);
/* The spec of the first section that was rolled back to another config, or null. */
const struct spec *tree_earlier_spec(const struct tree *tree);
struct node *tree_root(const struct tree *tree);
struct node *tree_find(const struct tree *tree, const char *name);
/* A clause on a command with steps left, which no other supervisor could take for it; or null. */
const char *tree_command_under_way(const struct tree *tree);
/* For any other command that awaits its outcome: what `resumed` takes. The names are borrowed. */
typedef VEC(const char *) awaited_names;
struct headway tree_headway(const struct tree *tree, uint64_t id, awaited_names *names);
bool tree_is_stopping(const struct tree *tree);
/* Why it is stopping, or null. */
const struct cause *tree_stop_cause(const struct tree *tree);

/* The node after this one in a depth-first walk of `top`, parents first; null at the end. */
struct node *node_next(const struct node *node, const struct node *top);

/* A finished one-shot is ready too. */
bool node_is_ready(const struct node *node);
/* It runs, will come back unaided, or is idle until needed: a message may wait for it. */
bool node_is_wanted(const struct node *node);
/* A scale or a reload is removing it. */
bool node_is_leaving(const struct node *node);
/* A worker that is not as the config would have it. `status` counts these. */
bool node_is_down(const struct node *node);
/* Its last roll failed, so its section runs the config and the release that it had before. */
bool node_is_rolled_back(const struct node *node);
/* It, or a routee, last started before that time, and is neither stopped nor idle. */
bool node_predates(const struct node *node, uint64_t at);
/* A pool's size, without routees that are leaving. */
size_t node_size(const struct node *node);

/* Appends the workers to which its current launch has linked itself at run time. */
void node_list_bonds(const struct node *node, node_list *peers);

struct launch_view {
    uint64_t number; /* 0: none */
    int pid;         /* 0 unless its main process lives */
    uint64_t started_at;
    bool awaits_readiness, has_exited;
    const struct section *section; /* the config that it obeys */
    uint64_t patron;               /* the launch that it is an errand of, or 0 */
    enum errand errand;
    bool is_in_roll;      /* its section has processes of two versions, or may have */
    bool is_on_probation; /* a roll waits for it to prove itself */
    uint64_t release;     /* unless 0, it belongs to this one, wherever `links` lead by now */
    const char *links;
};

/* The current launch. During a rolling restart the node has a second one for a while. */
struct launch_view node_launch(const struct node *node);
struct launch_view node_spare_launch(const struct node *node);
struct launch_view tree_launch(const struct tree *tree, uint64_t number);

#endif
