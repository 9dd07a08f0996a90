/* The verbs that change what runs: start, stop, restart, signal, upgrade and shutdown. */
#include <inttypes.h>
#include <poll.h>
#include <string.h>
#include <unistd.h>

#include "base/fd.h"
#include "base/libc.h"
#include "client/output.h"
#include "client/snapshot.h"
#include "coppicectl/exchange.h"

enum { KILLED_NAMED = 5 };

static void print_killed(const char *name, const json_t *killed)
{
    size_t count = json_array_size(killed);
    if (!count)
        return;
    putchar(';');
    for (size_t i = 0; i < count && i < KILLED_NAMED; i++) {
        const char *worker = json_string_value(json_array_get(killed, i));
        print_plain(stdout, "%s %s", i ? "," : "",
                    worker && strcmp(worker, name) != 0 ? worker : "it");
    }
    if (count > KILLED_NAMED)
        printf(" and %zu more", count - KILLED_NAMED);
    print_styled(STYLE_WARNING, " needed SIGKILL after stop_timeout");
}

static void print_new_state(void *context, json_t *item)
{
    const struct invocation *invocation = context;
    const char *name = reply_text(item, "name"), *state = reply_text(item, "state");
    if (invocation->json) {
        print_json(item);
        return;
    }
    print_plain(stdout, "%s: ", *name ? name : "all");
    print_styled(style_of_state(state), "%s", state);
    if (reply_number(item, "pid"))
        printf(", pid %" PRId64, reply_number(item, "pid"));
    if (reply_number(item, "down"))
        printf(", %s", count_workers(item).text);
    print_killed(name, json_object_get(item, "killed"));
    putchar('\n');
}

static int run_command(struct invocation *invocation)
{
    json_t *request = invocation_request(invocation, invocation->verb->name, 0);
    if (invocation_option(invocation, "rolling"))
        json_object_set_new(request, "rolling", json_true());
    struct exchange exchange = {.on_item = print_new_state, .context = invocation};
    int outcome = invocation_exchange(invocation, request, &exchange);
    if (invocation->json && outcome != OUTCOME_DONE && exchange.result)
        print_json(exchange.result);
    json_decref(exchange.result);
    return outcome;
}

static void print_signalled(void *context, json_t *item)
{
    const struct invocation *invocation = context;
    if (invocation->json)
        print_json(item);
    else if (reply_number(item, "pid"))
        print_plain(stdout, "%s: signalled\n", reply_text(item, "name"));
    else
        print_plain(stdout, "%s: %s, so not signalled\n", reply_text(item, "name"),
                    reply_text(item, "state"));
}

static int run_signal(struct invocation *invocation)
{
    const char *signal = invocation->arguments[0];
    json_t *request = invocation_request(invocation, "signal", 1);
    json_object_set_new(request, "signal", json_from_text(signal + (*signal == '-')));
    return invocation_ask(invocation, request,
                          (struct exchange){.on_item = print_signalled, .context = invocation});
}

static int run_upgrade(struct invocation *invocation)
{
    struct exchange exchange = {0};
    int outcome =
        invocation_exchange(invocation, invocation_request(invocation, "upgrade", 0), &exchange);
    if (invocation->json && exchange.result)
        print_json(exchange.result);
    else if (outcome == OUTCOME_DONE)
        print_plain(stdout, "coppice %s has taken over\n", reply_text(exchange.result, "version"));
    json_decref(exchange.result);
    return outcome;
}

struct farewell {
    pid_t peer;    /* the supervisor that answers, as this PID namespace numbers it */
    int pidfds[2]; /* -1 for a process that cannot be watched */
};

static void watch_daemon(void *context, json_t *item)
{
    struct farewell *farewell = context;
    bool shares_numbers = farewell->peer == reply_number(item, "server_pid");
    pid_t pids[] = {farewell->peer, shares_numbers ? (pid_t)reply_number(item, "pid") : 0};
    for (size_t i = 0; i < COUNT_OF(pids); i++)
        farewell->pidfds[i] = pids[i] > 0 ? open_pidfd(pids[i]) : -1;
}

static bool await_exit(const struct client *client, int pidfd)
{
    return pidfd < 0 || client_await(client, pidfd, POLLIN);
}

static int run_shutdown(struct invocation *invocation)
{
    int outcome = invocation_connect(invocation);
    if (outcome != OUTCOME_DONE)
        return outcome;
    struct client *client = &invocation->client;
    wire_ask_for_senders(client->fd);
    client_send(client, invocation_request(invocation, "shutdown", 0));
    client_await(client, client->fd, POLLIN);
    struct farewell farewell = {wire_sender(client->fd), {-1, -1}};
    struct exchange exchange = {.on_item = watch_daemon, .context = &farewell};
    outcome = invocation_hear(invocation, &exchange);
    for (size_t i = 0; i < COUNT_OF(farewell.pidfds); i++) {
        if (outcome == OUTCOME_DONE && !invocation->no_wait &&
            !await_exit(client, farewell.pidfds[i]))
            outcome = complain(OUTCOME_FAILED, "timed out: the workers are gone, but not Coppice");
        fd_close(&farewell.pidfds[i]);
    }
    const json_t *killed = json_object_get(exchange.result, "killed");
    if (invocation->json && exchange.result) {
        print_json(exchange.result);
    } else if (killed) {
        fputs("all: stopped", stdout);
        print_killed("", killed);
        putchar('\n');
    }
    json_decref(exchange.result);
    return outcome;
}

static const struct verb verbs[] = {
    {.name = "start",
     .arguments = "NAME...",
     .min_arguments = 1,
     .max_arguments = ANY_NUMBER,
     .traits = VERB_WAITS | VERB_REPORTS,
     .summary = "Start workers, and what they require",
     .help = "Returns once they are ready, or under `ready = spawn` have run for min_uptime.\n"
             "Exits 1 at the first failed attempt, with its cause and its last lines; Coppice\n"
             "then goes on as the config says.\n",
     .run = run_command},
    {.name = "stop",
     .arguments = "NAME...",
     .min_arguments = 1,
     .max_arguments = ANY_NUMBER,
     .traits = VERB_WAITS | VERB_REPORTS,
     .summary = "Stop workers until they are started again",
     .help = "What requires them stops first. It sets off no strategy and no link, and they\n"
             "stay stopped through restarts of their group and through reloads.\n",
     .run = run_command},
    {.name = "restart",
     .arguments = "NAME...",
     .min_arguments = 1,
     .max_arguments = ANY_NUMBER,
     .traits = VERB_WAITS | VERB_REPORTS,
     .summary = "Stop workers and start them again",
     .help = "Returns as `start` does, and exits 1 at the first failed attempt. With\n"
             "--rolling, workers are replaced one at a time, and a failure stops the roll. In\n"
             "a pool, and with `listen`, the old process serves until the new one is ready.\n",
     .options = {{"rolling", 0, NULL, "one at a time, without downtime where that is safe"}},
     .run = run_command},
    {.name = "signal",
     .arguments = "SIGNAL NAME...",
     .min_arguments = 2,
     .max_arguments = ANY_NUMBER,
     .traits = VERB_WAITS | VERB_REPORTS | VERB_IS_QUICK,
     .summary = "Send a signal to workers",
     .help = "SIGNAL is as in HUP, SIGUSR1 or 9. It goes to the main process, or for a `shell`\n"
             "worker to its process group. If that ends it, it is an ordinary death. Exits 1\n"
             "if a NAME has no process, though the others are still signalled. For a group, a\n"
             "pool or a pattern, one process is enough.\n",
     .run = run_signal},
    {.name = "upgrade",
     .arguments = "",
     .traits = VERB_REPORTS,
     .summary = "Replace the supervisor with the installed program",
     .help = "The workers run on, and no line, message or connection is lost. If the new\n"
             "program cannot take over, the old one goes on, and this exits 1.\n",
     .run = run_upgrade},
    {.name = "shutdown",
     .arguments = "",
     .traits = VERB_WAITS | VERB_REPORTS,
     .summary = "Stop the tree in order, and Coppice with it",
     .help = "Returns once every worker and Coppice itself have ended.\n",
     .run = run_shutdown},
};

VERB_AREA(20, "Controlling", "docs/coppicectl.md", verbs)
