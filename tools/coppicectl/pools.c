/* The verbs that inspect and steer pools: routees, scale, poison, dead-letters, purge. */
#include <inttypes.h>

#include "base/quantity.h"
#include "base/text.h"
#include "client/output.h"
#include "coppicectl/exchange.h"
#include "wire/json_text.h"

static void print_routees(const json_t *routees)
{
    static const char *const counts[] = {"pid", "restarts", "held", "queued", "replied", "failed"};
    struct buf rows = {0};
    buf_puts(&rows, "NAME\tSTATE\tPID\tRESTARTS\tHELD\tQUEUED\tREPLIED\tFAILED\n");
    for (size_t i = 0; i < json_array_size(routees); i++) {
        const json_t *routee = json_array_get(routees, i);
        buf_printf(&rows, "%s\t%s", reply_text(routee, "name"), reply_text(routee, "state"));
        for (size_t column = 0; column < COUNT_OF(counts); column++) {
            if (json_is_integer(json_object_get(routee, counts[column])))
                buf_printf(&rows, "\t%" PRId64, reply_number(routee, counts[column]));
            else
                buf_puts(&rows, "\t-");
        }
        buf_putc(&rows, '\n');
    }
    print_table(&rows);
    buf_free(&rows);
}

static int run_routees(struct invocation *invocation)
{
    json_t *routees = json_array();
    struct exchange exchange = {.on_item = gather_into_array, .context = routees};
    int outcome =
        invocation_exchange(invocation, invocation_request(invocation, "routees", 0), &exchange);
    if (outcome == OUTCOME_DONE && invocation->json) {
        json_object_del(exchange.result, "code");
        json_object_set(exchange.result, "routees", routees);
        print_json(exchange.result);
    } else if (outcome == OUTCOME_DONE) {
        print_routees(routees);
    }
    json_decref(exchange.result);
    json_decref(routees);
    return outcome;
}

static int run_scale(struct invocation *invocation)
{
    uint64_t size;
    if (!parse_count(invocation->arguments[1], &size) || size > INT_MAX)
        return complain(OUTCOME_USAGE, "\"%s\" is not a size; usage: coppicectl scale POOL SIZE",
                        invocation->arguments[1]);
    invocation->argument_count = 1;
    json_t *request = invocation_request(invocation, "scale", 0);
    json_object_set_new(request, "size", json_integer((json_int_t)size));
    int outcome = invocation_ask(invocation, request, (struct exchange){0});
    if (outcome == OUTCOME_DONE && !invocation->no_wait)
        print_plain(stdout, "%s: size %" PRIu64 "\n", invocation->arguments[0], size);
    return outcome;
}

static int run_poison(struct invocation *invocation)
{
    int outcome = invocation_ask(invocation, invocation_request(invocation, "poison", 0),
                                 (struct exchange){0});
    if (outcome == OUTCOME_DONE && !invocation->no_wait)
        print_plain(stdout, "%s: stopped\n", invocation->arguments[0]);
    return outcome;
}

static void print_letter(void *context, json_t *letter)
{
    const struct invocation *invocation = context;
    if (invocation->json) {
        print_json(letter);
        return;
    }
    print_styled(STYLE_DIM, "%s ", clock_text(reply_number(letter, "time_ms"), false).text);
    print_styled(STYLE_BOLD, "%s", reply_text(letter, "target"));
    print_plain(stdout, "  %s%s\n", reply_text(letter, "message"),
                reply_flag(letter, "truncated") ? "..." : "");
    print_styled(STYLE_BAD, "  %s", reply_text(letter, "fault"));
    if (reply_number(letter, "attempts") > 1)
        printf(" after %" PRId64 " attempts", reply_number(letter, "attempts"));
    /* A traceback has several lines. */
    const char *lead = ": ";
    for (const char *line = reply_text(letter, "reason"); line; lead = "    ") {
        const char *end = strchrnul(line, '\n');
        print_plain(stdout, "%s%.*s\n", lead, (int)(end - line), line);
        line = *end && end[1] ? end + 1 : NULL;
    }
}

/* Prints how many things a verb has dealt with. */
static void print_count(const struct invocation *invocation, const json_t *result,
                        const char *thing, const char *deed)
{
    int64_t count = reply_number(result, "count");
    if (invocation->json)
        print_json(result);
    else
        printf("%" PRId64 " %s%s %s\n", count, thing, plural((uint64_t)count), deed);
}

static int run_dead_letters(struct invocation *invocation)
{
    bool retries = invocation_option(invocation, "retry");
    bool deletes = invocation_option(invocation, "purge");
    const char *to = invocation_option(invocation, "to");
    invocation->target.only_reads = !retries && !deletes;
    json_t *request = invocation_request(invocation, "dead-letters", 0);
    json_object_set_new(request, "whole", json_boolean(invocation->json));
    json_object_set_new(request, "retry", json_boolean(retries));
    json_object_set_new(request, "purge", json_boolean(deletes));
    if (to)
        json_object_set_new(request, "to", json_from_text(to));
    struct exchange exchange = {.on_item = print_letter, .context = invocation};
    int outcome = invocation_exchange(invocation, request, &exchange);
    int64_t forgotten = reply_number(exchange.result, "forgotten");
    int64_t left = reply_number(exchange.result, "left");
    if (outcome == OUTCOME_DONE && (retries || deletes))
        print_count(invocation, exchange.result, "dead letter",
                    retries ? "queued again" : "deleted");
    else if (forgotten > 0)
        complain(OUTCOME_DONE, "%" PRId64 " older one%s had to go, for want of room", forgotten,
                 plural((uint64_t)forgotten));
    if (left > 0)
        outcome = complain(OUTCOME_FAILED,
                           "left %" PRId64 " that came from `broadcast`, or whose name takes no "
                           "messages now; for the latter, add --to NAME",
                           left);
    json_decref(exchange.result);
    return outcome;
}

static int run_purge(struct invocation *invocation)
{
    struct exchange exchange = {0};
    int outcome =
        invocation_exchange(invocation, invocation_request(invocation, "purge", 0), &exchange);
    if (outcome == OUTCOME_DONE)
        print_count(invocation, exchange.result, "cast", "deleted");
    json_decref(exchange.result);
    return outcome;
}

static const struct verb verbs[] = {
    {.name = "routees",
     .arguments = "NAME",
     .min_arguments = 1,
     .max_arguments = 1,
     .traits = VERB_ONLY_READS | VERB_REPORTS | VERB_IS_QUICK,
     .summary = "List the routees of a pool or router, with their load",
     .help = "HELD is what a routee is working on, and QUEUED what waits for it alone.\n",
     .run = run_routees},
    {.name = "scale",
     .arguments = "POOL SIZE",
     .min_arguments = 2,
     .max_arguments = 2,
     .traits = VERB_WAITS,
     .summary = "Change the number of a pool's routees",
     .help = "The highest routees go first. Each finishes what it holds, and its mailbox is\n"
             "routed anew. Returns once the new ones are ready, or the old ones gone.\n",
     .run = run_scale},
    {.name = "poison",
     .arguments = "NAME",
     .min_arguments = 1,
     .max_arguments = 1,
     .traits = VERB_WAITS,
     .summary = "Finish what is queued, then stop",
     .help = "New messages are refused from now on. Unlike `stop`, it takes as long as the\n"
             "queue does. `start` brings the pool back.\n",
     .run = run_poison},
    {.name = "dead-letters",
     .arguments = "[NAME...]",
     .max_arguments = ANY_NUMBER,
     .traits = VERB_ONLY_READS | VERB_REPORTS,
     .summary = "Show the messages that failed and why, or send them again",
     .help = "Oldest first. Long messages are cut, but whole with --json.\n",
     .options = {{"retry", 0, NULL, "queue those of NAME again, as casts"},
                 {"to", 0, "NAME", "with --retry: queue them for this name instead"},
                 {"purge", 0, NULL, "delete those of NAME"}},
     .run = run_dead_letters},
    {.name = "purge",
     .arguments = "NAME...",
     .min_arguments = 1,
     .max_arguments = ANY_NUMBER,
     .traits = VERB_REPORTS,
     .summary = "Delete the casts that wait",
     .help = "Calls, dead letters and what routees hold are left alone.\n",
     .run = run_purge},
};

VERB_AREA(35, "Pools", "docs/pools.md", verbs)
