/* A supervisord file's groups and processes, from the manifest that its tree gives out. */
#ifndef SUPERVISORD_CONFIG_H
#define SUPERVISORD_CONFIG_H

#include <pwd.h>

#include "base/record.h"
#include "base/table.h"
#include "base/vec.h"
#include "supervisord/faults.h"

/* What the tree means to do with a process, which supervisord's states do not always tell. */
enum course { COURSE_UNHEARD, COURSE_DOWN, COURSE_COMING, COURSE_UP, COURSE_GOING };

/* What has become of a process. states.c keeps it. */
struct history {
    enum process_state state;
    enum course course;
    int pid, exit_status;
    uint64_t launch, ended_launch;
    uint64_t start_ms, stop_ms; /* since 1970 */
    uint64_t running_at;        /* on monotonic_ms(): when it will count as RUNNING; or 0 */
    uint64_t cleared_ms;        /* since 1970: output up to then was cleared */
    char *spawn_error;          /* or null */
    unsigned tries;
    unsigned starts, failures, runs; /* how often it has entered STARTING, BACKOFF and RUNNING */
    unsigned stops;                  /* how often the tree has brought it to rest */
    bool is_draining;                /* its stop signal waits for the verb `drained` */
    bool has_leftovers;              /* it has EXITED, and a daemon that it left runs on */
};

struct process {
    char *name, *node; /* supervisord's name for it, and Coppice's */
    const struct process_group *group;
    struct bytes place, settings; /* a record each */
    int64_t startsecs;
    struct history history;
};

/* What becomes of a listener's result. */
enum result_handler { HANDLER_DEFAULT, HANDLER_STDOUT, HANDLER_OTHER };

struct process_group {
    char *name;
    int64_t priority;
    uint64_t arrival; /* orders those of one priority: one that is added later comes later */
    uint32_t events;  /* for a pool of listeners; else 0 */
    uint64_t buffer_size;
    enum result_handler handler;
    struct bytes source;
    VEC(struct process) processes; /* by priority */
};

struct config {
    struct buf manifest;
    struct record daemon;
    struct bytes servers;               /* their records */
    VEC(struct process_group *) groups; /* by priority */
    VEC(struct process *) alphabetical;
    struct table groups_by_name, processes_by_node;
};

/* Null if it is no manifest. */
struct config *config_parse(struct bytes manifest);
/* The same for the `bytes` of an item or a result. */
struct config *config_decode(const json_t *item);
/* Harmless on null. */
void config_free(struct config *config);

/*
 * Takes NAME, GROUP:NAME, GROUP:* or GROUP:. False if there is no such thing. For a whole group,
 * `*process` is null.
 */
bool config_find(const struct config *config, const char *name, const struct process_group **group,
                 struct process **process);
bool groups_are_alike(const struct process_group *one, const struct process_group *other);

/* The first record there. */
struct record record_in(struct bytes records);
/* GROUP:NAME, or NAME where the two are the same. The caller frees it. */
NEVER_NULL char *process_full_name(const struct process *process);
bool process_succeeds_with(const struct process *process, int exit_status);
/* Appends the numbers in `exitcodes`. */
void process_list_exit_codes(const struct process *process, json_t *codes);
/* A path that the file gives, from where supervisord runs. The caller frees it. */
NEVER_NULL char *config_path(const struct config *config, struct bytes path);

/* By name or number. Null if there is none. It lasts until the next look-up. */
const struct passwd *find_user(const char *name);
/* The same for the `user` of [supervisord]. */
const struct passwd *config_user(const struct config *config);

#endif
