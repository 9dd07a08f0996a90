/* The values of one process, with its own variables, COPPICE_INSTANCE among them, expanded. */
#ifndef SPEC_PLAN_H
#define SPEC_PLAN_H

#include "spec/spec.h"

struct probe {
    enum probe_kind kind;
    struct address address; /* PROBE_CONNECT and PROBE_HTTP */
    const char *http_path;
    bool is_on_own_port; /* the process's $PORT */
    bool takes_any_status;
    char **argv;      /* PROBE_EXEC; null-terminated */
    const char *text; /* for messages */
};

enum log_target_kind { LOG_TO_STDOUT, LOG_TO_PATH, LOG_TO_SYSLOG, LOG_TO_NOTHING };

struct log_target {
    enum log_target_kind kind;
    const char *path; /* absolute */
    bool is_copied;   /* to syslog as well */
};

struct plan {
    char **argv;     /* null-terminated; for `shell`, /bin/sh -c TEXT, with `exec` if it may */
    char **envp;     /* the whole environment, null-terminated */
    char **file_env; /* the part of it that the file sets */
    const char *directory;
    bool inherits_directory;           /* so its user need not be able to enter it */
    struct log_target log, stderr_log; /* equal unless `stderr_log` is set */
    struct probe ready_probe, health_probe;
    char **errands[ERRAND_KINDS]; /* each null, or null-terminated */
    const char *pid_file;         /* absolute, or null */
};

/*
 * The environment is, each overriding the last:
 * - what the spec was loaded under, less what a supervisor above meant for Coppice itself
 *   (NOTIFY_SOCKET, LISTEN_*, WATCHDOG_* and the COPPICE_* that workers are given);
 * - `defaults` (NAME=VALUE, null-terminated, or null), such as COPPICE_SOCKET and a user's HOME;
 * - what the file sets;
 * - COPPICE_NAME, a routee's COPPICE_INSTANCE, under `port` the PORT among the defaults, and for a
 *   library worker COPPICE_THREADING, COPPICE_IDLE and COPPICE_STATE.
 * For the root, `argv` is `on_event`. A plan holds a reference on its spec.
 * `instance` counts from 1 in a pool and is 0 otherwise. Makes no system call.
 * Returns null, with the reason in `error`, if a value is bad once expanded; loading has ruled that
 * out for every instance within `size`.
 */
struct plan *plan_make(const struct section *section, unsigned instance, char *const *defaults,
                       struct buf *error);
/* For values that are to last as long as the plan. */
struct arena *plan_arena(struct plan *plan);
void plan_free(struct plan *plan);

#endif
