/* Why a routee is silent: it is not up yet, or like most programs it buffers behind a pipe. */
#include <unistd.h>

#include "daemon/messages/internal.h"
#include "os/proc.h"

enum {
    LONGEST_LOADING = 10 * SECOND,
    LOADING_LOOK_INTERVAL = 20 * MILLISECOND,
    ADVICE_INTERVAL = SECOND,
    ECHO_ADVICE_AFTER = 2 * SECOND,
    LONG_SILENCE = 10 * SECOND,
    OUTAGE_NOTICE_AFTER = 2 * SECOND,
};

/* Where distributions keep the library behind stdbuf(1). */
static const char *const stdbuf_libraries[] = {
    "/usr/libexec/coreutils/libstdbuf.so",
    "/usr/lib/coreutils/libstdbuf.so",
    "/usr/lib/x86_64-linux-gnu/coreutils/libstdbuf.so",
    "/usr/lib/aarch64-linux-gnu/coreutils/libstdbuf.so",
};

static void add_to(struct messaging *messaging, const char *variable, const char *separator,
                   const char *value)
{
    const char *inherited = getenv(variable);
    bool has_value = inherited && *inherited;
    VEC_PUSH(&messaging->unbuffering, xasprintf("%s=%s%s%s", variable, has_value ? inherited : "",
                                                has_value ? separator : "", value));
}

char *const *unbuffered_environment(struct messaging *messaging)
{
    if (messaging->unbuffering.count > 0)
        return messaging->unbuffering.items;
    VEC_PUSH(&messaging->unbuffering, xstrdup("PYTHONUNBUFFERED=1"));
    /* Perl puts `use` before it, and runs the rest: `use 5; $| = 1`. */
    add_to(messaging, "PERL5OPT", " ", "-M5;$|=1");
    for (size_t i = 0; i < COUNT_OF(stdbuf_libraries); i++) {
        if (access(stdbuf_libraries[i], R_OK) == 0) {
            VEC_PUSH(&messaging->unbuffering, xstrdup("_STDBUF_O=L"));
            add_to(messaging, "LD_PRELOAD", ":", stdbuf_libraries[i]);
            /* Or a routee built with AddressSanitizer refuses to start after that library. */
            add_to(messaging, "ASAN_OPTIONS", ":", "verify_asan_link_order=0");
            break;
        }
    }
    VEC_PUSH(&messaging->unbuffering, NULL);
    return messaging->unbuffering.items;
}

/* Tells whoever waits for its oldest message, or else the log. `what` follows its name. */
static void tell(struct runner *runner, const char *what)
{
    char *text = xasprintf("%s %s", runner->member->node->name, what);
    uint64_t id;
    struct peer *peer = port_oldest_sender(runner->port, &id);
    if (peer && peer->kind == PEER_CLIENT)
        frames_send(
            peer, &(struct wire_message){.type = MESSAGE_NOTICE, .id = id, .body = bytes_of(text)});
    else
        notice("%s", text);
    free(text);
}

/* Null while it may well be at work. Buffering is named only once nothing else can explain it. */
static const char *advice_for(struct runner *runner, uint64_t now)
{
    bool is_stuck = runner_awaits_input(runner);
    if (!is_stuck && now - runner->first_sent_at < LONG_SILENCE)
        return NULL;
    if (runner_has_read_nothing(runner))
        return "has not read its first message from stdin yet";
    if (!is_stuck && runner->protocol == PROTOCOL_LINES)
        return "has yet to give its first reply. If its work cannot take this long, make it flush "
               "after each line";
    if (!is_stuck)
        return "has yet to give its first reply. If its work cannot take this long, check that it "
               "prints the message's id with the reply, and flushes after each line";
    if (runner->logged_lines == 0)
        return "has read its first message and waits for more, with no reply. It is buffering: "
               "make "
               "it flush after each line (mawk needs `-W interactive`)";
    if (runner->protocol == PROTOCOL_JSON)
        return "printed lines and waits for more input, but none was a reply: one line of JSON "
               "with "
               "the message's `id`, and `body` or `error`";
    return "printed lines and waits for more input, but none was a reply: the message's id, a tab "
           "and the text";
}

uint64_t silence_advise(struct runner *runner)
{
    uint64_t now = now_us();
    const char *advice = port_held(runner->port) > 0 ? advice_for(runner, now) : NULL;
    if (advice)
        tell(runner, advice);
    return advice || port_held(runner->port) == 0 ? NEVER : now + ADVICE_INTERVAL;
}

static bool is_echo_unanswered(const struct runner *runner)
{
    return runner->echoed_id && port_request(runner->port, runner->echoed_id, &(struct bytes){0});
}

void silence_note_echo(struct runner *runner, uint64_t id)
{
    if (is_echo_unanswered(runner))
        return;
    runner->echoed_id = id;
    runner->echoed_at = now_us();
    runner->echo_advice_at = runner->echoed_at + MILLISECOND;
    runner->advice_at = 0;
}

/* It sleeps until its next message, and gets none before it replies. So it has replied. */
static bool has_said_all(struct runner *runner)
{
    return runner->member->node->section->messages->window == 1 && runner_awaits_input(runner);
}

void silence_advise_on_echo(struct runner *runner)
{
    uint64_t now = now_us(), waited = now - runner->echoed_at;
    bool was_overdue = runner->echo_advice_at >= runner->echoed_at + ECHO_ADVICE_AFTER;
    runner->echo_advice_at = 0;
    if (!is_echo_unanswered(runner))
        return;
    if (has_said_all(runner))
        replies_give_back(runner, runner->echoed_id);
    else if (!was_overdue)
        runner->echo_advice_at = now + waited;
    else
        tell(runner, "printed a message unchanged after other output, which counts as log. If that "
                     "was its reply, print a newline before each reply");
}

/* Or each replacement for a hung routee would be hung too, if it loads for longer than that. */
void silence_excuse_loading(struct runner *runner)
{
    uint64_t now = now_us();
    runner->loading_look_at = 0;
    if (now - runner->first_sent_at > LONGEST_LOADING || !runner_has_read_nothing(runner))
        return;
    if (proc_family_is_running(runner->pid))
        port_excuse(runner->port);
    runner->loading_look_at = now + LOADING_LOOK_INTERVAL;
}

static void tell_of_outage(void *owner)
{
    struct target *target = owner;
    messaging_stir(target->messaging);
    if (!target->outage)
        target->outage = ++target->messaging->outages;
    char *text =
        xasprintf("waiting for %s, which is not up; `coppicectl status` says why", target->name);
    LIST_EACH (it, &target->messaging->peers) {
        struct peer *peer = CONTAINER_OF(it, struct peer, in_peers);
        if (peer->kind != PEER_CLIENT || peer->target != target ||
            peer->known_outage == target->outage || sender_load(peer->sender)->unanswered == 0)
            continue;
        peer->known_outage = target->outage;
        frames_send(peer, &(struct wire_message){.type = MESSAGE_NOTICE, .body = bytes_of(text)});
    }
    free(text);
}

void silence_watch_outage(struct target *target)
{
    const struct router_counters *counters = router_counters(target->router);
    if (counters->up > 0)
        target->outage = 0;
    if (counters->up == 0 && counters->held == 0 && counters->queued > 0)
        reminder_set(&target->outage_reminder, target->messaging->loop,
                     now_us() + OUTAGE_NOTICE_AFTER, tell_of_outage, target);
    else if (target->outage_reminder.alarm)
        reminder_close(&target->outage_reminder);
}
