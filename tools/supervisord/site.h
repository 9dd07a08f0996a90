/* The inside of a site: a model of the tree, which the verb `launches` keeps up to date. */
#ifndef SUPERVISORD_SITE_H
#define SUPERVISORD_SITE_H

#include "base/supervisord_events.h"
#include "supervisord/config.h"
#include "supervisord/methods.h"
#include "wire/client.h"

enum mood { MOOD_SHUTDOWN = -1, MOOD_RESTARTING, MOOD_RUNNING };
enum level { LEVEL_INFO, LEVEL_WARN, LEVEL_ERROR, LEVEL_CRITICAL };

/* What coppice-rpc hears of. Its functions may ask the tree, but must not advance the site. */
struct observer {
    void *context;
    void (*on_notice)(void *context, enum notice_type type, struct bytes payload);
    void (*on_log)(void *context, enum level level, const char *text);
    void (*on_config)(void *context);
    void (*on_output)(void *context, const struct process *process, const json_t *item);
    /* It has got a pid, or lost it. */
    void (*on_launch)(void *context, const struct process *process);
};

enum restart_step { RESTART_STOPPING, RESTART_CLEARING, RESTART_LOADING };

struct site {
    struct wire_target target; /* its strings are the site's */
    struct client feed;
    const struct observer *observer; /* or null */
    struct config *config;           /* what runs */
    struct config *offer;            /* see site_offer(); or null */
    enum mood mood;
    int pid;
    unsigned feeds, configs; /* how many it has had */
    bool is_current;         /* the feed has told all that is past */
    bool has_booted;         /* each process has been started, or is not meant to be */
    bool has_ended;
    uint64_t due_at; /* the soonest `running_at`, or 0 */

    /* While its mood is MOOD_RESTARTING. */
    enum restart_step restart_step;
    unsigned restart_configs, restart_feeds;
};

/* Takes `config`, which may be null, and `feed`, on which `launches` has been asked. */
NEVER_NULL struct site *site_make(const struct wire_target *target, int feed,
                                  struct config *config);
/* Takes in what has come and what is due, without waiting. */
void site_advance(struct site *site);
/* Its first feed is telling of what happened before the site was made. */
static inline bool site_is_catching_up(const struct site *site)
{
    return !site->feeds && !site->is_current;
}

/* Until then its answers would be out of date, or call STOPPED what is about to start. */
static inline bool site_can_answer(const struct site *site)
{
    return site->is_current && (site->has_booted || site->mood != MOOD_RUNNING);
}

/* For poll(): how long that can wait if nothing comes. */
int site_timeout(const struct site *site);

/*
 * Sends one request, whose reference it takes, and waits for the result. Items go to `items`, and
 * descriptors to `fds`, which has room for three; either may be null.
 */
NEVER_NULL json_t *site_ask(const struct site *site, json_t *request, json_t *items, int *fds);
/* The same where only success matters. Otherwise `error`, unless it is null, gets the reason. */
bool site_order(const struct site *site, json_t *request, struct buf *error);
/* Gives a verb those nodes, and does not wait for its outcome. It takes both references. */
bool site_order_each(const struct site *site, json_t *request, json_t *nodes, struct buf *error);

void site_log(const struct site *site, enum level level, const char *format, ...) PRINTF_LIKE(3, 4);
void site_notify(const struct site *site, enum notice_type type, const char *format, ...)
    PRINTF_LIKE(3, 4);
/* Leaves MOOD_RUNNING, and tells listeners so. */
void site_wind_down(struct site *site, enum mood mood);

/* states.c */

void states_hear(struct site *site, struct process *process, const json_t *item);
/* Moves on those that have outlasted `startsecs`. */
void states_tick(struct site *site);
/* The fault with which a start is bound to fail, or 0. `reason` gets supervisord's words for it. */
enum rpc_code process_check_command(const struct site *site, const struct process *process,
                                    struct buf *reason);
/* STARTING, RUNNING or BACKOFF. */
bool process_is_running(const struct process *process);
/* It neither runs, nor is about to, and nothing is left of it. */
bool process_is_down(const struct process *process);

/* groups.c */

/* The file as it was last read. */
NEVER_NULL const struct config *site_offer(struct site *site);
/* Stops everything, reads the file again, and starts anew. False if the file has an error. */
bool site_restart(struct site *site, struct buf *error);
void site_continue_restart(struct site *site);

#endif
