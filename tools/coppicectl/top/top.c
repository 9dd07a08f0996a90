/* The verb top, and its loop. */
#include "coppicectl/top/top.h"

#include <poll.h>
#include <signal.h>
#include <unistd.h>

#include "base/quantity.h"

enum { INTERVAL_DEFAULT_MS = 1000, INTERVAL_MIN_MS = 100, LONGEST_SLEEP_MS = 1000 };

static volatile sig_atomic_t is_interrupted;

static void interrupt(int signal)
{
    (void)signal;
    is_interrupted = true;
}

/* They are let in only while it sleeps, so none is missed. Gives the mask for that. */
static sigset_t hold_signals(void)
{
    static const int endings[] = {SIGINT, SIGTERM, SIGHUP, SIGQUIT};
    sigset_t held, usual;
    sigemptyset(&held);
    sigaddset(&held, SIGWINCH);
    for (size_t i = 0; i < COUNT_OF(endings); i++) {
        sigaddset(&held, endings[i]);
        sigaction(endings[i], &(struct sigaction){.sa_handler = interrupt}, NULL);
    }
    sigprocmask(SIG_BLOCK, &held, &usual);
    return usual;
}

/* Returns whether anything happened but the arrival of a part of the tree. */
static bool take_turn(struct top *top, uint64_t sleep_ms, const sigset_t *mask)
{
    struct pollfd watched[LINE_USES + 1] = {[LINE_USES] = {STDIN_FILENO, POLLIN, 0}};
    for (size_t i = 0; i < LINE_USES; i++)
        watched[i] = (struct pollfd){top->lines[i].client.fd, POLLIN, 0};
    struct timespec sleep = {(time_t)(sleep_ms / 1000), (long)(sleep_ms % 1000) * 1000000};
    int ready = ppoll(watched, COUNT_OF(watched), &sleep, mask);
    for (size_t i = 0; i < LINE_USES; i++) {
        if (watched[i].revents && top->lines[i].client.fd == watched[i].fd)
            line_hear(&top->lines[i], top);
    }
    if (is_interrupted || watched[LINE_USES].revents & (POLLHUP | POLLERR | POLLNVAL))
        top->mode = MODE_QUIT;
    keys_take(top);
    return ready != 1 || !watched[LINE_TREE].revents || !top->lines[LINE_TREE].hearer;
}

static void show(struct top *top, uint64_t deadline, const sigset_t *mask)
{
    bool has_changed = true;
    for (uint64_t now; top->mode != MODE_QUIT && (now = monotonic_ms()) < deadline;) {
        uint64_t due_at = feed_ask(top, now), sleep_ms = due_at > now ? due_at - now : 0;
        if (has_changed)
            draw_screen(top);
        has_changed =
            take_turn(top, sleep_ms < LONGEST_SLEEP_MS ? sleep_ms : LONGEST_SLEEP_MS, mask);
    }
}

static int run_top(struct invocation *invocation)
{
    struct top top = {.invocation = invocation,
                      .lines = {NO_LINE, NO_LINE, NO_LINE},
                      .interval_ms = INTERVAL_DEFAULT_MS};
    const char *interval = invocation_option(invocation, "interval");
    if (interval &&
        (!parse_duration(interval, &top.interval_ms) || top.interval_ms < INTERVAL_MIN_MS))
        return complain(OUTCOME_USAGE, "--interval takes a duration of %dms or more, such as 5s",
                        INTERVAL_MIN_MS);
    if (!isatty(STDIN_FILENO) || !isatty(STDOUT_FILENO))
        return complain(OUTCOME_USAGE, "top needs a terminal; in a script use status or metrics");

    /* A missing daemon or a wrong name is told in the ordinary way, with no screen. */
    json_t *probe = invocation_request(invocation, "graph", 0);
    int outcome = invocation->argument_count
                      ? invocation_ask(invocation, json_incref(probe), (struct exchange){0})
                      : invocation_connect(invocation);
    json_decref(probe);
    if (outcome != OUTCOME_DONE)
        return outcome;
    sigset_t mask = hold_signals();
    if (!screen_open())
        return complain(OUTCOME_FAILED, "top cannot draw on a terminal of type \"%s\"; set TERM",
                        getenv("TERM") ? getenv("TERM") : "");
    top.lines[LINE_TREE].client.fd = invocation->client.fd;
    invocation->client.fd = -1;
    show(&top, invocation->timeout_ms ? invocation->client.deadline_ms : UINT64_MAX, &mask);
    screen_close();
    feed_free(&top);
    model_free(&top.model);
    buf_free(&top.typed);
    return OUTCOME_DONE;
}

static const struct verb verbs[] = {
    {.name = "top",
     .arguments = "[NAME...]",
     .max_arguments = ANY_NUMBER,
     .traits = VERB_ONLY_READS | VERB_IS_QUICK,
     .summary = "Watch the tree live, and control it with keys",
     .help = "Shows states, CPU, memory, restarts and queues, and for the selected row its\n"
             "`why` and its log. ? lists the keys, and q leaves.\n",
     .options = {{"interval", 'i', "DURATION", "time between refreshes (default 1s)"}},
     .run = run_top},
};

VERB_AREA(14, "Inspecting", "docs/monitoring.md", verbs)
