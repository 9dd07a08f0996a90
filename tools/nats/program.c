/* What makes coppice-nats of the command line in client/: its options and its verbs. */
#include <inttypes.h>

#include "base/duration.h"
#include "base/quantity.h"
#include "client/send.h"
#include "nats/gateway.h"
#include "nats/verbs.h"

#define MANUAL "docs/nats.md"
#define LONGEST_DURATION_MS (365 * UINT64_C(24 * 60 * 60 * 1000))

bool take_count(const struct invocation *invocation, const char *option, uint64_t most,
                uint64_t *value)
{
    const char *text = invocation_option(invocation, option);
    if (!text || (parse_count(text, value) && *value >= 1 && *value <= most))
        return true;
    complain(OUTCOME_USAGE, "--%s takes a number from 1 to %" PRIu64, option, most);
    return false;
}

bool take_duration(const struct invocation *invocation, const char *option, uint64_t least_ms,
                   uint64_t *ms)
{
    const char *text = invocation_option(invocation, option);
    if (!text || (parse_duration(text, ms) && *ms >= least_ms && *ms <= LONGEST_DURATION_MS))
        return true;
    complain(OUTCOME_USAGE, "--%s takes a duration from %s to %s", option,
             duration_exact(least_ms).text, duration_exact(LONGEST_DURATION_MS).text);
    return false;
}

static int call(struct invocation *invocation)
{
    return gateway_finish(invocation, run_call(invocation));
}

static int cast(struct invocation *invocation)
{
    return gateway_finish(invocation, run_cast(invocation));
}

static int map(struct invocation *invocation)
{
    return gateway_finish(invocation, run_map(invocation));
}

static const struct verb verbs[] = {
    {.name = "serve",
     .arguments = "POOL",
     .min_arguments = 1,
     .max_arguments = 1,
     .traits = VERB_RUNS_ON,
     .summary = "Feed this machine's pool from its queue",
     .help = "Run it as a worker with `requires = POOL` and `ready = notify`. It makes the\n"
             "queue if that is missing. The last five of its own options belong to the queue,\n"
             "and change it for every machine.\n",
     .options = {TREE_OPTIONS,
                 {"machine", 0, "NAME", "what reports call this machine (the host's name)"},
                 {"attempts", 0, "N", "tries for a job that crashes or hangs routees (3)"},
                 {"grace", 0, "DURATION", "time to finish jobs after SIGTERM (5s)"},
                 {"ack-wait", 0, "DURATION", "silence after which a machine's jobs move (10s)"},
                 {"replicas", 0, "N", "servers that keep each job (3 in a cluster, or 1)"},
                 {"max-jobs", 0, "N", "jobs in the queue before senders wait (100000)"},
                 {"max-bytes", 0, "SIZE", "of jobs, of results and of dead letters (256MB)"},
                 {"keep-results", 0, "DURATION", "how long a result can be fetched (1h)"}},
     .run = run_serve},
    {.name = "proxy",
     .arguments = "POOL",
     .min_arguments = 1,
     .max_arguments = 1,
     .traits = VERB_RUNS_ON,
     .summary = "Stand for the other machines as a routee of a router",
     .help = "Run it as a worker with `protocol = tagged`, `ready = notify`, `remote = true`\n"
             "and a `window` of as many jobs as may be away at once.\n",
     .run = run_proxy},
    {.name = "call",
     .arguments = "POOL [MESSAGE...]",
     .min_arguments = 1,
     .max_arguments = ANY_NUMBER,
     .traits = VERB_REPORTS,
     .summary = "Send a job and print its reply",
     .help = "The message is the words after POOL, or else all of stdin. It waits for a\n"
             "machine, for room in the queue, and for a server that is restarting.\n",
     .options = {KEY_OPTION, RAW_MESSAGE_OPTION},
     .run = call},
    {.name = "cast",
     .arguments = "POOL [MESSAGE...]",
     .min_arguments = 1,
     .max_arguments = ANY_NUMBER,
     .summary = "Send a job without waiting for its reply",
     .help = "Returns once the queue has stored the job. With no MESSAGE, each line of stdin\n"
             "is one. What fails after that is found with `dead-letters`.\n",
     .options = {KEY_OPTION, RAW_LINES_OPTION, NULL_OPTION},
     .run = cast},
    {.name = "map",
     .arguments = "POOL",
     .min_arguments = 1,
     .max_arguments = 1,
     .traits = VERB_REPORTS,
     .summary = "Send each line of stdin, and print the replies in order",
     .help = "Each reply is printed once, even if its job ran twice. A line that fails is\n"
             "named on stderr and gets an empty line, and the exit code is then 1.\n",
     .options = {MAP_OPTIONS},
     .run = map},
    {.name = "status",
     .arguments = "POOL",
     .min_arguments = 1,
     .max_arguments = 1,
     .traits = VERB_REPORTS,
     .summary = "Show the backlog, the machines and their routees",
     .help = "Exits 3 if no machine answers.\n",
     .options = {{"wait", 0, "DURATION", "how long machines have to answer (500ms)"}},
     .run = run_status},
    {.name = "dead-letters",
     .arguments = "POOL",
     .min_arguments = 1,
     .max_arguments = 1,
     .traits = VERB_REPORTS,
     .summary = "Show the jobs that failed for good",
     .help = "Shows the last 100. With --json it prints all of them whole, one a line.\n",
     .run = run_dead_letters},
};

VERB_AREA(10, "Verbs", MANUAL, verbs)

const struct program program = {
    .name = "coppice-nats",
    .summary = "Spreads a pool over many machines through NATS JetStream. A job runs at least\n"
               "once, and after a fault perhaps more often.",
    .epilogue = "Exit codes: 0 done, 1 failed, 2 usage, 3 no machine, 4 no such pool, 5 no\n"
                "server. `coppice-nats VERB --help` says more about a verb.\n",
    .manual = MANUAL,
    .options = {{"url", 'u', "URL,...", "the servers, as nats://HOST:PORT ($NATS_URL)"},
                {"user", 0, "NAME", "log in as this user ($NATS_USER)"},
                {"password-file", 0, "FILE", "with this password (or the text of $NATS_PASSWORD)"},
                {"token-file", 0, "FILE", "log in with this token (or the text of $NATS_TOKEN)"},
                {"creds", 0, "FILE", "log in with this JWT and seed ($NATS_CREDS)"},
                {"tls-ca", 0, "FILE", "trust this authority ($NATS_CA)"},
                {"tls-cert", 0, "FILE", "show this certificate ($NATS_CERT)"},
                {"tls-key", 0, "FILE", "with this key ($NATS_KEY)"}},
    .connect = gateway_connect,
};
