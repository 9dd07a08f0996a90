/* The actions on named processes, on whole groups, or on all. */
#include "supervisord/ctl/verbs.h"
#include "wire/client.h"

struct action {
    const char *one, *group, *all; /* methods */
    const char *done;
    enum rpc_code harmless; /* a fault that leaves the exit status alone */
    int no_group_status;
    struct {
        enum rpc_code code;
        const char *text; /* null for the fault's own */
    } faults[7];
};

static const struct action starting = {
    "startProcess",
    "startProcessGroup",
    "startAllProcesses",
    "started",
    RPC_ALREADY_STARTED,
    CTL_BAD_ARGUMENTS,
    {{RPC_BAD_NAME, "no such process"},
     {RPC_NO_FILE, "no such file"},
     {RPC_NOT_EXECUTABLE, "file is not executable"},
     {RPC_ALREADY_STARTED, "already started"},
     {RPC_SPAWN_ERROR, "spawn error"},
     {RPC_ABNORMAL_TERMINATION, "abnormal termination"}},
};

static const struct action stopping = {
    "stopProcess",
    "stopProcessGroup",
    "stopAllProcesses",
    "stopped",
    RPC_NOT_RUNNING,
    CTL_FAILED,
    {{RPC_BAD_NAME, "no such process"}, {RPC_NOT_RUNNING, "not running"}, {RPC_FAILED, NULL}},
};

static const struct action signalling = {
    "signalProcess",
    "signalProcessGroup",
    "signalAllProcesses",
    "signalled",
    RPC_SUCCESS,
    CTL_FAILED,
    {{RPC_BAD_NAME, "no such process"},
     {RPC_BAD_SIGNAL, "bad signal name"},
     {RPC_NOT_RUNNING, "not running"},
     {RPC_FAILED, NULL}},
};

static const struct action clearing = {
    .one = "clearProcessLogs",
    .all = "clearAllProcessLogs",
    .done = "cleared",
    .faults = {{RPC_BAD_NAME, "no such process"}, {RPC_FAILED, "failed"}},
};

static void report(struct session *session, const struct action *action, const char *name,
                   struct reply reply)
{
    if (reply.value || reply.fault == RPC_SUCCESS) {
        say(session, "%s: %s", name, action->done);
        return;
    }
    size_t i = 0;
    while (action->faults[i].code && action->faults[i].code != reply.fault)
        i++;
    bool is_dead = reply.fault == RPC_SPAWN_ERROR || reply.fault == RPC_ABNORMAL_TERMINATION ||
                   reply.fault == RPC_NOT_RUNNING;
    int status = reply.fault == action->harmless ? session->status
                 : is_dead                       ? CTL_NOT_RUNNING
                                                 : CTL_FAILED;
    if (!action->faults[i].code)
        insist(session, reply);
    else if (action->faults[i].text)
        complain(session, status, "%s: ERROR (%s)", name, action->faults[i].text);
    else
        complain(session, status, "%s", reply.fault_text);
}

static void report_each(struct session *session, const struct action *action, struct reply reply)
{
    json_t *results = insist(session, reply), *result;
    size_t i;
    json_array_foreach (results, i, result)
        report(session, action,
               namespec_join(session, reply_text(result, "group"), reply_text(result, "name")),
               (struct reply){.fault = (enum rpc_code)reply_number(result, "status"),
                              .fault_text = reply_text(result, "description")});
}

static void act_on(struct session *session, const struct action *action, const char *word,
                   json_t *signal)
{
    struct namespec spec = namespec_split(session, word);
    if (spec.name || !action->group) {
        report(session, action, namespec_join(session, spec.group, spec.name ? spec.name : "None"),
               call(session, action->one, "[OO*]", text_value(session, word), signal));
        return;
    }
    struct reply reply =
        call(session, action->group, "[OO*]", text_value(session, spec.group), signal);
    if (reply.fault == RPC_BAD_NAME)
        complain(session, action->no_group_status, "%s: ERROR (no such group)", spec.group);
    else
        report_each(session, action, reply);
}

/* `signal` is null but for `signalling`. */
static void act(struct session *session, const struct action *action, const word_list *words,
                json_t *signal)
{
    if (has_word(words, "all"))
        report_each(session, action, call(session, action->all, "[O*]", signal));
    else
        VEC_EACH (word, words)
            act_on(session, action, *word, signal);
}

static bool may_act(struct session *session, const word_list *words, const char *verb, int status)
{
    if (!is_reachable(session))
        return false;
    if (!words->count) {
        complain(session, status, "Error: %s requires a process name", verb);
        say_help(session, verb);
    }
    return words->count;
}

void verb_start(struct session *session, const word_list *words)
{
    if (may_act(session, words, "start", CTL_BAD_ARGUMENTS))
        act(session, &starting, words, NULL);
}

void verb_stop(struct session *session, const word_list *words)
{
    if (may_act(session, words, "stop", CTL_FAILED))
        act(session, &stopping, words, NULL);
}

void verb_restart(struct session *session, const word_list *words)
{
    if (!may_act(session, words, "restart", CTL_FAILED))
        return;
    act(session, &stopping, words, NULL);
    act(session, &starting, words, NULL);
}

void verb_clear(struct session *session, const word_list *words)
{
    if (may_act(session, words, "clear", CTL_FAILED))
        act(session, &clearing, words, NULL);
}

void verb_signal(struct session *session, const word_list *words)
{
    if (!is_reachable(session))
        return;
    if (words->count < 2) {
        complain(session, CTL_FAILED, "Error: signal requires a signal name and a process name");
        say_help(session, "signal");
        return;
    }
    act(session, &signalling, &(word_list){.items = words->items + 1, .count = words->count - 1},
        text_value(session, words->items[0]));
}
