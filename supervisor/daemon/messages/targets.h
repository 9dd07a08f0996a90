/* The names that take messages, as far as the control socket's verbs need to know them. */
#ifndef DAEMON_MESSAGES_TARGETS_H
#define DAEMON_MESSAGES_TARGETS_H

#include "base/list.h"
#include "daemon/messages/io.h"
#include "daemon/messages/messaging.h"
#include "route/dispatcher.h"
#include "route/resizer.h"

/* Where one name's dead letters go, besides the store. */
struct letterbox {
    struct messaging *messaging;
    char *name;
    char *path; /* of its `dead_letters` file, or null */
    struct log_file *file;
    uint64_t unheard; /* failures that nobody waited for, and that the log has not told of yet */
    struct reminder reminder;
};

/* A name that takes messages. */
struct target {
    struct messaging *messaging;
    char *name;
    struct router *router;
    struct list in_targets;
    bool is_closed;
    const struct node *pool; /* or null */
    struct letterbox letterbox;
    bool is_durable;
    uint64_t backlog_bytes;
    struct resizer resizer;
    struct reminder resize_reminder, outage_reminder;
    uint64_t outage;          /* a serial while no routee is up, once messages have waited */
    const struct node *idler; /* what to report as idle, or null */

    struct list in_poisoned;
    uint64_t poison_command;
    bool is_poison_posted;
};

/* A worker or routee that has a protocol. */
struct member {
    struct messaging *messaging;
    const struct node *node;
    struct routee *routee;
    struct target *direct; /* a routee's is made at its first use */
    bool has_replied;
};

const struct tree *targets_tree(const struct messaging *messaging);
void targets_refresh_routers(struct messaging *messaging);
void targets_each(struct messaging *messaging, void (*visit)(void *context, struct target *target),
                  void *context);
struct member *member_of(const struct messaging *messaging, const struct node *node);
/* Null if it has none, or none yet. */
struct target *target_of(const struct messaging *messaging, const struct node *node);
/* That of a [router] section, or null. */
struct target *target_of_router(const struct messaging *messaging, const char *name);
/* Returns the id of the command that will stop it. */
uint64_t target_poison(struct target *target);
/* The messages whose senders wait, for the disk or in the dispatcher. */
size_t casters_count_blocked(const struct target *target);

#endif
