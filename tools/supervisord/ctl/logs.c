/* The actions on logs. */
#include <errno.h>
#include <stdint.h>
#include <stdio.h>
#include <strings.h>

#include "supervisord/ctl/follow.h"
#include "wire/client.h"

enum { USUAL_BYTES = 1600 };

struct extent {
    bool follows;
    json_int_t bytes;
};

/* -f or -BYTES. */
static bool read_extent(struct session *session, const char *word, struct extent *extent)
{
    char *end;
    errno = 0;
    *extent = (struct extent){!strcmp(word, "-f"), strtoll(word + 1, &end, 10)};
    bool is_number = end > word + 1 && !*end && !errno && llabs(extent->bytes) <= INT32_MAX;
    if (*word == '-' && (extent->follows || is_number))
        return true;
    complain(session, CTL_FAILED, "Error: bad argument %s", word);
    return false;
}

static void follow_one(struct session *session, const char *path)
{
    if (follow(session, &(word_list){.items = &path, .count = 1}, NULL, NULL))
        putchar('\n');
}

static void show_log(struct session *session, const char *name, struct reply reply)
{
    const char *trouble = reply.fault == RPC_NO_FILE    ? "no log file"
                          : reply.fault == RPC_FAILED   ? "unknown error reading log"
                          : reply.fault == RPC_BAD_NAME ? "no such process name"
                                                        : NULL;
    if (trouble)
        complain(session, CTL_FAILED, "%s: ERROR (%s)", name, trouble);
    else
        say(session, "%s", text_of(insist(session, reply)));
}

static void tail_process(struct session *session, const char *name, bool wants_errors,
                         struct extent extent)
{
    char *path = xasprintf("/logtail/%s/%s", name, wants_errors ? "stderr" : "stdout");
    if (extent.follows)
        follow_one(session, path);
    else
        show_log(session, name,
                 call(session, wants_errors ? "readProcessStderrLog" : "readProcessStdoutLog",
                      "[OIi]", text_value(session, name), -extent.bytes, 0));
    free(path);
}

void verb_tail(struct session *session, const word_list *words)
{
    if (!is_reachable(session))
        return;
    if (!words->count || words->count > 3) {
        complain(session, CTL_FAILED, "Error: too %s arguments", words->count ? "many" : "few");
        say_help(session, "tail");
        return;
    }
    size_t first = *words->items[0] == '-';
    const char *channel = words->count > first + 1 ? words->items[words->count - 1] : "stdout";
    bool wants_errors = !strcasecmp(channel, "stderr");
    struct extent extent = {.bytes = USUAL_BYTES};
    if (first == words->count)
        complain(session, CTL_FAILED, "Error: tail requires process name");
    else if (!wants_errors && strcasecmp(channel, "stdout") != 0)
        complain(session, CTL_FAILED, "Error: bad channel '%s'", channel);
    else if (!first || read_extent(session, words->items[0], &extent))
        tail_process(session, words->items[first], wants_errors, extent);
}

void verb_maintail(struct session *session, const word_list *words)
{
    if (!is_reachable(session))
        return;
    if (words->count > 1) {
        complain(session, CTL_FAILED, "Error: too many arguments");
        say_help(session, "maintail");
        return;
    }
    struct extent extent = {.bytes = USUAL_BYTES};
    if (words->count && !read_extent(session, words->items[0], &extent))
        return;
    if (extent.follows)
        follow_one(session, "/mainlogtail");
    else
        show_log(session, "supervisord", call(session, "readLog", "[Ii]", -extent.bytes, 0));
}

static struct reply describe(struct session *session, const char *name)
{
    return call(session, "getProcessInfo", "[O]", text_value(session, name));
}

static bool type_into(struct session *session, const char *name, const char *line)
{
    session_forget(session);
    struct reply reply = call(session, "sendProcessStdin", "[OO]", text_value(session, name),
                              text_value(session, line));
    if (reply.fault && reply.fault != RPC_NOT_RUNNING) {
        say(session, "ERROR: <Fault %d: '%s'>", reply.fault, reply.fault_text);
        return false;
    }
    bool runs = !reply.fault && insist(session, reply) &&
                reply_number(insist(session, describe(session, name)), "state") == PROCESS_RUNNING;
    if (!runs)
        say(session, "Process got killed");
    return runs;
}

static void attach(struct session *session, const char *name)
{
    char *output = xasprintf("/logtail/%s/stdout", name);
    char *errors = xasprintf("/logtail/%s/stderr", name);
    follow(session, &(word_list){.items = (const char *[]){output, errors}, .count = 2}, type_into,
           name);
    say(session, "Exiting foreground");
    free(output);
    free(errors);
}

void verb_fg(struct session *session, const word_list *words)
{
    if (!is_reachable(session))
        return;
    if (words->count != 1) {
        complain(session, CTL_FAILED, "ERROR: %s supplied",
                 words->count ? "too many process names" : "no process name");
        if (!words->count)
            say_help(session, "fg");
        return;
    }
    struct reply reply = describe(session, words->items[0]);
    if (reply.fault == RPC_BAD_NAME)
        complain(session, CTL_FAILED, "ERROR: bad process name supplied");
    else if (reply_number(insist(session, reply), "state") != PROCESS_RUNNING)
        complain(session, CTL_FAILED, "ERROR: process not running");
    else
        attach(session, words->items[0]);
}
