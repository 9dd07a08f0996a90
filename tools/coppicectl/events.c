/* The verbs that watch the tree change: events and wait. */
#include <errno.h>
#include <inttypes.h>
#include <poll.h>
#include <string.h>
#include <unistd.h>

#include "client/output.h"
#include "coppicectl/exchange.h"

enum {
    DAEMON_GRACE_MS = 2000,
    DAEMON_POLL_MS = 10,
    LAGGARDS_SHOWN = 5,
    LAGGARDS_PATIENCE_MS = 1000,
};

static void print_change(const json_t *event)
{
    const char *state = reply_text(event, "state"), *note = reply_text(event, "note");
    print_plain(stdout, "%s -> ", reply_text(event, "old_state"));
    print_styled(style_of_state(state), "%s", state);
    if (reply_number(event, "pid"))
        printf(", pid %" PRId64, reply_number(event, "pid"));
    print_plain(stdout, *note ? " (%s)\n" : "%s\n", note);
}

static void print_end(const json_t *event)
{
    print_styled(reply_flag(event, "abnormal") ? STYLE_BAD : STYLE_PLAIN, "%s",
                 reply_text(event, "how"));
    const json_t *causes = json_object_get(event, "causes");
    size_t first = cause_is_the_end(json_array_get(causes, 0), reply_text(event, "name"));
    for (size_t i = first; i < json_array_size(causes); i++)
        print_plain(stdout, ", because %s", reply_text(json_array_get(causes, i), "text"));
    print_styled(STYLE_DIM, " [incident %" PRId64 "]\n", reply_number(event, "incident"));
}

static void print_event(void *context, json_t *event)
{
    const struct invocation *invocation = context;
    const char *kind = reply_text(event, "kind"), *name = reply_text(event, "name");
    if (strcmp(kind, "following") == 0) {
        complain(OUTCOME_DONE, "following %s", reply_text(event, "tree"));
        return;
    }
    if (invocation->json) {
        print_json(event);
        return;
    }
    if (strcmp(kind, "lost") == 0) {
        complain(OUTCOME_DONE, "fell behind and missed %" PRId64 " events",
                 reply_number(event, "count"));
        return;
    }
    print_styled(STYLE_DIM, "%s ", clock_text(reply_number(event, "time_ms"), true).text);
    print_styled(STYLE_BOLD, "%s: ", *name ? name : "the tree");
    if (strcmp(kind, "state") == 0)
        print_change(event);
    else if (strcmp(kind, "end") == 0)
        print_end(event);
    else if (strcmp(kind, "exit") == 0)
        printf("Coppice exits with %" PRId64 "\n", reply_number(event, "exit_code"));
    else
        print_plain(stdout, "%s\n", kind);
}

static int run_events(struct invocation *invocation)
{
    return invocation_ask(
        invocation, invocation_request(invocation, "events", 0),
        (struct exchange){.on_item = print_event, .context = invocation, .ends_at_timeout = true});
}

/* So that `coppice & coppicectl wait web` works. The last try is invocation_connect()'s. */
static void allow_daemon_to_start(struct invocation *invocation)
{
    struct client *client = &invocation->client;
    uint64_t limit = monotonic_ms() + DAEMON_GRACE_MS;
    if (client->deadline_ms && client->deadline_ms < limit)
        limit = client->deadline_ms;
    /* The file at hand may be about to run, so no other tree will do yet. */
    struct wire_target target = invocation->target;
    target.stays_nearby = nearby_exists();
    target.only_reads = !target.stays_nearby;
    /* Another tree may be meant after all, and needs some of the time. */
    if (target.stays_nearby && limit == client->deadline_ms && access(LOCAL_CONFIG, F_OK) < 0)
        limit -= invocation->timeout_ms / 2;
    while ((client->fd = wire_connect(&target, &client->error)) < 0 && client->fd != -EACCES &&
           client->fd != -EPERM && monotonic_ms() < limit)
        poll(NULL, 0, DAEMON_POLL_MS);
}

struct laggards {
    const char *state; /* that was awaited, or null */
    size_t count;
};

static void print_laggard(void *context, json_t *item)
{
    struct laggards *laggards = context;
    const char *state = reply_text(item, "state"), *note = reply_text(item, "note");
    bool lags = laggards->state ? strcmp(state, laggards->state) != 0
                                : json_is_false(json_object_get(item, "ready"));
    if (lags && json_object_get(item, "last_exit") && laggards->count++ < LAGGARDS_SHOWN)
        print_plain(stderr, "  %s: %s%s%s\n", reply_text(item, "name"), state, *note ? ", " : "",
                    note);
}

static void say_what_lags(struct invocation *invocation, json_t *names, const char *state)
{
    client_close(&invocation->client);
    invocation->client = (struct client){.fd = -1, .patience_ms = LAGGARDS_PATIENCE_MS};
    struct laggards laggards = {.state = state && strcmp(state, "ready") != 0 ? state : NULL};
    invocation_ask(
        invocation, json_pack("{ss sO}", "verb", "status", "names", names),
        (struct exchange){.on_item = print_laggard, .context = &laggards, .ends_at_timeout = true});
    if (laggards.count > LAGGARDS_SHOWN)
        fprintf(stderr, "  and %zu more\n", laggards.count - LAGGARDS_SHOWN);
}

static int run_wait(struct invocation *invocation)
{
    const char *state = invocation->argument_count == 2 ? invocation->arguments[1] : NULL;
    json_t *names = json_pack("[o]", json_from_text(invocation->arguments[0]));
    json_t *request = json_pack("{ss sO}", "verb", "wait", "names", names);
    if (state)
        json_object_set_new(request, "state", json_from_text(state));
    allow_daemon_to_start(invocation);
    struct exchange exchange = {0};
    int outcome = invocation_exchange(invocation, request, &exchange);
    if (exchange.timed_out)
        say_what_lags(invocation, names, state);
    if (invocation->json && exchange.result)
        print_json(exchange.result);
    json_decref(exchange.result);
    json_decref(names);
    return outcome;
}

static const struct verb verbs[] = {
    {.name = "events",
     .arguments = "[NAME...]",
     .max_arguments = ANY_NUMBER,
     .traits = VERB_ONLY_READS | VERB_REPORTS,
     .summary = "Follow state changes and ends as they happen",
     .help = "Each end comes with its chain of causes and the number of its incident. It runs\n"
             "until the tree stops, or for as long as --timeout says.\n",
     .run = run_events},
    {.name = "wait",
     .arguments = "NAME [STATE]",
     .min_arguments = 1,
     .max_arguments = 2,
     .traits = VERB_ONLY_READS | VERB_REPORTS,
     .summary = "Wait until something is ready, or in a state",
     .help = "STATE is ready (the default), waiting, starting, running, stopping, backoff,\n"
             "stopped, done, failed or idle. Exits 1 at --timeout, or once what should get\n"
             "ready has ended for good. `wait all` waits for every worker that is meant to\n"
             "run. A Coppice that has only just been started gets 2 seconds to appear.\n",
     .run = run_wait},
};

VERB_AREA(13, "Inspecting", "docs/coppicectl.md", verbs)
