/* The shell's hub: it feeds events to the core and hands each effect to those who subscribed. */
#ifndef DAEMON_DAEMON_H
#define DAEMON_DAEMON_H

#include <uv.h>

#include "daemon/journal.h"
#include "os/state_dir.h"

struct daemon;

/*
 * Takes over the legacy's tree. `pid` is the one that the user started. `journal` may be null.
 * Returns null if descriptors ran out.
 */
struct daemon *daemon_create(struct legacy *legacy, const struct settings *settings,
                             struct journal *journal, int pid);
/* Boots the tree, or takes it up where the last supervisor left it. */
void daemon_boot(struct daemon *daemon);
/* Runs the loop until EFFECT_EXIT has been handed out. */
void daemon_run(struct daemon *daemon);
/* From now on events are dropped, so that subscribers can be closed one by one. */
void daemon_halt(struct daemon *daemon);
/* Runs the loop until every handle has closed, then frees everything. */
void daemon_free(struct daemon *daemon);

/* The pid to show and to signal: the keeper's, not getpid(). */
int daemon_pid(const struct daemon *daemon);
uv_loop_t *daemon_loop(struct daemon *daemon);
const struct tree *daemon_tree(const struct daemon *daemon);
const struct settings *daemon_settings(const struct daemon *daemon);
/* That of the config with which Coppice started. */
struct state_dir *daemon_state_dir(const struct daemon *daemon);

/* The core's clock: monotonic, in ms. */
uint64_t daemon_now(struct daemon *daemon);
/* A time on that clock as ms since 1970, for reports. */
uint64_t daemon_wall_time(struct daemon *daemon, uint64_t time);

/*
 * Steps the core with a deep copy of the event: at once, or, if called while effects are being
 * handed out, after them. Subscribers may therefore run before this returns.
 */
void daemon_post(struct daemon *daemon, const struct event *event);
/* A fresh id for a command. */
uint64_t daemon_command_id(struct daemon *daemon);
/* The last such id, which changes whenever an operator acts or the config is reloaded. */
uint64_t daemon_last_command(const struct daemon *daemon);

typedef void effect_handler(void *context, const struct effect *effect);

/* Handlers see every effect, in the order in which they subscribed. */
void daemon_subscribe(struct daemon *daemon, effect_handler *handler, void *context);

/*
 * A module with something in its buffers that an upgrade must not lose. Any function may be null.
 * A crash skips all this, so what workers need goes to daemon/kept.h as soon as it exists.
 */
struct party {
    void *context;
    /*
     * Called every millisecond while the loop runs on, once all that were added later are at rest.
     * Returns null if it is at rest too, or else a clause on what it waits for.
     */
    const char *(*settle)(void *context);
    /* Appends records of base/record.h. Nothing runs afterwards, unless `stay` does. */
    void (*pack)(void *context, struct buf *records);
    /* The upgrade is off, before or after either of those. */
    void (*stay)(void *context);
    /* In the new supervisor, just after its boot, in the order in which they were added. */
    void (*unpack)(void *context, struct bytes records);
};

void daemon_add_party(struct daemon *daemon, struct party party);
/* What all parties packed, until they have unpacked it. Empty after a crash. */
struct bytes daemon_parting(const struct daemon *daemon);

/* For daemon/control/upgrade.c. The second gives 0 or a negative errno. */
const char *daemon_settle(struct daemon *daemon);
int daemon_pack(struct daemon *daemon);
void daemon_stay(struct daemon *daemon);

#endif
