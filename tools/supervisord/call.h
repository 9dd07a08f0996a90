/* A call of a method, which may have to wait for the tree. */
#ifndef SUPERVISORD_CALL_H
#define SUPERVISORD_CALL_H

#include "supervisord/site.h"

/* One process's part in a start or a stop. */
struct task {
    char *node, *name, *group;
    unsigned starts, failures, runs, stops; /* its history's, as the task began */
    size_t position;
    int64_t delay; /* by which supervisord would order the results */
    struct answer answer;
};

struct call {
    struct site *site;
    json_t *params;
    struct answer answer; /* its value is null until it is done */
    void (*resume)(struct call *call);

    /* For the methods that wait. */
    VEC(struct task) tasks;
    struct answer (*judge)(const struct call *call, const struct task *task,
                           const struct process *process);
    bool waits, gives_list;
    unsigned feeds; /* the site's, as it began */
    struct call *inner;
    json_t *results;
    size_t weight; /* of those */
};

/* It borrows `params`, an array. */
NEVER_NULL struct call *call_begin(struct site *site, const char *name, json_t *params);
/* Ask again whenever the site has advanced. */
bool call_is_done(struct call *call);
/* Gives the answer, which is empty unless the call was done. */
struct answer call_end(struct call *call);

/* The parameters of a method have been checked against its row in methods.c. */
const char *call_text(const struct call *call, size_t index);
int64_t call_number(const struct call *call, size_t index);
/* The one process that the first parameter names; or null, and the call has failed. */
struct process *call_process(struct call *call);
void call_fail(struct call *call, enum rpc_code code, const char *detail);
/* An entry in the list that a method gives for many processes. It takes `answer`. */
json_t *result_for(const char *name, const char *group, struct answer answer);

/* A method sets the call's answer, or its `resume`. */
typedef void method(struct call *call);

/* control.c */
method start_process, start_group, start_all, stop_process, stop_group, stop_all;
method signal_process, signal_whole_group, signal_all, send_stdin;
/* info.c */
method get_process_info, get_all_process_info, get_status_rows, get_all_config_info;
/* groups.c */
method reload_config, add_group, remove_group, restart_all;
/* logs.c */
method read_main_log, clear_main_log, read_stdout, read_stderr, tail_stdout, tail_stderr;
method clear_logs, clear_all_logs;

#endif
