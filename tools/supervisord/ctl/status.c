/* The actions that only look. */

#include <inttypes.h>

#include "base/text.h"
#include "supervisord/ctl/verbs.h"
#include "wire/client.h"

enum { LEAST_NAME_WIDTH = 30, NAME_GAP = 3 };

struct namespec namespec_split(struct session *session, const char *word)
{
    const char *colon = strchr(word, ':');
    if (!colon)
        return (struct namespec){word, word};
    char *group = xstrndup(word, (size_t)(colon - word));
    struct namespec spec = {text_of(text_value(session, group)),
                            colon[1] && strcmp(colon + 1, "*") != 0 ? colon + 1 : NULL};
    free(group);
    return spec;
}

const char *namespec_join(struct session *session, const char *group, const char *name)
{
    if (!strcmp(group, name))
        return name;
    char *both = xasprintf("%s:%s", group, name);
    const char *kept = text_of(text_value(session, both));
    free(both);
    return kept;
}

/* The reply is this command's own, so it is cut up where it lies. */
static void split_rows(json_t *table, row_list *rows)
{
    char *rest = (char *)json_string_value(table);
    for (char *line; (line = strsep(&rest, "\n"));) {
        const char *group = strsep(&line, "\t"), *name = strsep(&line, "\t");
        const char *state = strsep(&line, "\t"), *pid = strsep(&line, "\t");
        if (line)
            VEC_PUSH(rows,
                     (struct row){group, name, line, (enum process_state)strtol(state, NULL, 10),
                                  strtol(pid, NULL, 10)});
    }
}

void fetch_rows(struct session *session, row_list *rows)
{
    struct reply reply = call(session, STATUS_ROWS_METHOD, "[]");
    if (reply.fault != RPC_UNKNOWN_METHOD) {
        split_rows(insist(session, reply), rows);
        return;
    }
    json_t *infos = insist(session, call(session, "getAllProcessInfo", "[]")), *info;
    size_t i;
    json_array_foreach (infos, i, info)
        VEC_PUSH(rows, (struct row){reply_text(info, "group"), reply_text(info, "name"),
                                    reply_text(info, "description"),
                                    (enum process_state)reply_number(info, "state"),
                                    (long)reply_number(info, "pid")});
}

static void choose_rows(struct session *session, const row_list *all, const char *word,
                        row_list *chosen)
{
    struct namespec spec = namespec_split(session, word);
    size_t before = chosen->count;
    VEC_EACH (row, all)
        if (!strcmp(row->group, spec.group) && (!spec.name || !strcmp(row->name, spec.name)))
            VEC_PUSH(chosen, *row);
    if (chosen->count == before)
        complain(session, CTL_STATE_UNKNOWN, "%s: ERROR (no such %s)",
                 spec.name ? word : spec.group, spec.name ? "process" : "group");
}

static int count_characters(const char *text)
{
    return (int)text_count_characters(text, strlen(text));
}

static void show_rows(struct session *session, row_list *rows)
{
    int width = LEAST_NAME_WIDTH;
    VEC_EACH (row, rows) {
        row->name = namespec_join(session, row->group, row->name);
        width = count_characters(row->name) > width ? count_characters(row->name) : width;
    }
    VEC_EACH (row, rows) {
        say(session, "%s%*s%-10s%s", row->name, width + NAME_GAP - count_characters(row->name), "",
            process_state_name(row->state), row->description);
        if (row->state == PROCESS_STOPPED || row->state >= PROCESS_EXITED)
            session->status = CTL_SOME_ARE_DOWN;
    }
}

void verb_status(struct session *session, const word_list *words)
{
    if (!is_reachable(session)) {
        session->status = session->has_given_up ? session->status : CTL_STATE_UNKNOWN;
        return;
    }
    row_list all = {0}, chosen = {0};
    fetch_rows(session, &all);
    bool wants_all = !words->count || has_word(words, "all");
    for (size_t i = 0; !wants_all && i < words->count; i++)
        choose_rows(session, &all, words->items[i], &chosen);
    show_rows(session, wants_all ? &all : &chosen);
    VEC_FREE(&all);
    VEC_FREE(&chosen);
}

static void show_pid(struct session *session, const char *name)
{
    struct reply reply = call(session, "getProcessInfo", "[O]", text_value(session, name));
    if (reply.fault == RPC_BAD_NAME)
        complain(session, CTL_FAILED, "No such process %s", name);
    else if (reply_number(insist(session, reply), "pid"))
        say(session, "%" PRId64, reply_number(reply.value, "pid"));
    else
        complain(session, CTL_NOT_RUNNING, "0");
}

void verb_pid(struct session *session, const word_list *words)
{
    if (!is_reachable(session))
        return;
    row_list rows = {0};
    if (!words->count)
        say(session, "%lld", json_integer_value(insist(session, call(session, "getPID", "[]"))));
    else if (has_word(words, "all"))
        fetch_rows(session, &rows);
    else
        VEC_EACH (word, words)
            show_pid(session, *word);
    VEC_EACH (row, &rows)
        say(session, "%ld", row->pid);
    VEC_FREE(&rows);
}

void verb_version(struct session *session, const word_list *words)
{
    (void)words;
    if (is_reachable(session))
        say(session, "%s", text_of(insist(session, call(session, "getSupervisorVersion", "[]"))));
}

void verb_open(struct session *session, const word_list *words)
{
    const char *url = words->count ? words->items[0] : "";
    if (strstr(url, "unix:") != url && strstr(url, "http:") != url) {
        complain(session, CTL_FAILED, "ERROR: url must be http:// or unix://");
        return;
    }
    if (session->site)
        site_close(session->site);
    session->site = NULL;
    free(session->settings.url);
    session->settings.url = xstrdup(url);
    int status = session->status;
    verb_status(session, &(word_list){0});
    session->status = session->has_given_up ? session->status : status;
}
