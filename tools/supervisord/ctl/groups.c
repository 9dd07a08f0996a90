/* The actions on the config, and on the tree as a whole. */
#include <ctype.h>
#include <errno.h>
#include <inttypes.h>

#include "supervisord/ctl/shell.h"
#include "supervisord/ctl/verbs.h"
#include "wire/client.h"

/* The lists that reloadConfig gives. */
enum change { ADDED, CHANGED, REMOVED, CHANGE_COUNT };

static json_t *groups_with(const json_t *changes, enum change change)
{
    return json_array_get(json_array_get(changes, 0), change);
}

void verb_avail(struct session *session, const word_list *words)
{
    (void)words;
    struct reply reply = call(session, "getAllConfigInfo", "[]");
    if (reply.fault == RPC_SHUTDOWN_STATE) {
        complain(session, CTL_FAILED, "ERROR: supervisor shutting down");
        return;
    }
    json_t *infos = insist(session, reply), *info;
    size_t i;
    json_array_foreach (infos, i, info)
        say(session, "%-32s %-9s %-9s %" PRId64 ":%" PRId64,
            namespec_join(session, reply_text(info, "group"), reply_text(info, "name")),
            reply_flag(info, "inuse") ? "in use" : "avail",
            reply_flag(info, "autostart") ? "auto" : "manual", reply_number(info, "group_prio"),
            reply_number(info, "process_prio"));
}

struct finding {
    const char *group, *state;
};

static int by_group(const void *one, const void *other)
{
    return strcmp(((const struct finding *)one)->group, ((const struct finding *)other)->group);
}

static void show_changes(struct session *session, const json_t *changes)
{
    static const char *const states[] = {"available", "changed", "disappeared"};
    VEC(struct finding) findings = {0};
    for (enum change change = ADDED; change < CHANGE_COUNT; change++) {
        const json_t *groups = groups_with(changes, change);
        for (size_t i = 0; i < json_array_size(groups); i++)
            VEC_PUSH(&findings,
                     (struct finding){text_of(json_array_get(groups, i)), states[change]});
    }
    if (findings.count)
        qsort(findings.items, findings.count, sizeof *findings.items, by_group);
    else
        say(session, "No config updates to processes");
    VEC_EACH (finding, &findings)
        say(session, "%s: %s", finding->group, finding->state);
    VEC_FREE(&findings);
}

void verb_reread(struct session *session, const word_list *words)
{
    (void)words;
    struct reply reply = call(session, "reloadConfig", "[]");
    if (reply.fault == RPC_SHUTDOWN_STATE)
        complain(session, CTL_FAILED, "ERROR: supervisor shutting down");
    else if (reply.fault == RPC_CANT_REREAD)
        complain(session, CTL_FAILED, "ERROR: %s", reply.fault_text);
    else
        show_changes(session, insist(session, reply));
}

void verb_add(struct session *session, const word_list *words)
{
    VEC_EACH (name, words) {
        struct reply reply = call(session, "addProcessGroup", "[O]", text_value(session, *name));
        if (reply.fault == RPC_SHUTDOWN_STATE)
            complain(session, CTL_FAILED, "ERROR: shutting down");
        else if (reply.fault == RPC_ALREADY_ADDED)
            say(session, "ERROR: process group already active");
        else if (reply.fault == RPC_BAD_NAME)
            complain(session, CTL_FAILED, "ERROR: no such process/group: %s", *name);
        else if (insist(session, reply))
            say(session, "%s: added process group", *name);
    }
}

void verb_remove(struct session *session, const word_list *words)
{
    VEC_EACH (name, words) {
        struct reply reply = call(session, "removeProcessGroup", "[O]", text_value(session, *name));
        if (reply.fault == RPC_STILL_RUNNING)
            complain(session, CTL_FAILED, "ERROR: process/group still running: %s", *name);
        else if (reply.fault == RPC_BAD_NAME)
            complain(session, CTL_FAILED, "ERROR: no such process/group: %s", *name);
        else if (insist(session, reply))
            say(session, "%s: removed process group", *name);
    }
}

static void check_groups(struct session *session, const word_list *words, const json_t *added)
{
    row_list rows = {0};
    word_list known = {0};
    fetch_rows(session, &rows);
    VEC_EACH (row, &rows)
        VEC_PUSH(&known, row->group);
    for (size_t i = 0; i < json_array_size(added); i++)
        VEC_PUSH(&known, text_of(json_array_get(added, i)));
    VEC_EACH (word, words) {
        if (!has_word(&known, *word))
            complain(session, CTL_FAILED, "ERROR: no such group: %s", *word);
        VEC_PUSH(&known, *word);
    }
    VEC_FREE(&known);
    VEC_FREE(&rows);
}

static bool stop_group(struct session *session, json_t *group)
{
    json_t *results = insist(session, call(session, "stopProcessGroup", "[O]", group));
    say(session, "%s: stopped", text_of(group));
    for (size_t i = 0; i < json_array_size(results); i++)
        if (reply_number(json_array_get(results, i), "status") == RPC_FAILED)
            return false;
    return true;
}

static void update_group(struct session *session, json_t *group, enum change change)
{
    static const char *const outcomes[] = {"added", "updated", "removed"};
    if (change != ADDED && !stop_group(session, group)) {
        complain(session, CTL_FAILED, "%s: has problems; not removing", text_of(group));
        return;
    }
    if (change != ADDED)
        insist(session, call(session, "removeProcessGroup", "[O]", group));
    if (change != REMOVED)
        insist(session, call(session, "addProcessGroup", "[O]", group));
    say(session, "%s: %s process group", text_of(group), outcomes[change]);
}

void verb_update(struct session *session, const word_list *words)
{
    static const enum change order[] = {REMOVED, CHANGED, ADDED};
    struct reply reply = call(session, "reloadConfig", "[]");
    if (reply.fault == RPC_SHUTDOWN_STATE) {
        complain(session, CTL_FAILED, "ERROR: already shutting down");
        return;
    }
    const json_t *changes = insist(session, reply);
    bool wants_all = !words->count || has_word(words, "all");
    if (!wants_all)
        check_groups(session, words, groups_with(changes, ADDED));
    for (size_t step = 0; step < COUNT_OF(order); step++) {
        const json_t *groups = groups_with(changes, order[step]);
        for (size_t i = 0; i < json_array_size(groups); i++)
            if (wants_all || has_word(words, text_of(json_array_get(groups, i))))
                update_group(session, json_array_get(groups, i), order[step]);
    }
}

static bool is_confirmed(const struct session *session, const char *question)
{
    if (!session->settings.is_interactive)
        return true;
    char *answer = ask(question);
    bool is_yes = answer && tolower((unsigned char)*answer) == 'y';
    free(answer);
    return is_yes;
}

void verb_reload(struct session *session, const word_list *words)
{
    (void)words;
    if (!is_confirmed(session, "Really restart the remote supervisord process y/N? "))
        return;
    struct reply reply = call(session, "restart", "[]");
    if (reply.fault == RPC_SHUTDOWN_STATE)
        complain(session, CTL_FAILED, "ERROR: already shutting down");
    else if (insist(session, reply))
        say(session, "Restarted supervisord");
}

void verb_shutdown(struct session *session, const word_list *words)
{
    (void)words;
    if (!is_confirmed(session, "Really shut the remote supervisord process down y/N? "))
        return;
    struct reply reply = call(session, "shutdown", "[]");
    if (reply.fault == RPC_SHUTDOWN_STATE)
        say(session, "ERROR: already shutting down");
    else if (reply.error == ECONNREFUSED || reply.error == ENOENT)
        complain(session, CTL_FAILED, "ERROR: %s %s (already shut down?)", session->settings.url,
                 reply.error == ENOENT ? "no such file" : "refused connection");
    else if (insist(session, reply))
        say(session, "Shut down");
}
