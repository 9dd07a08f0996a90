/*
 * A library worker for end-to-end tests; with the argument `invoker`, in that mode. Its messages:
 *
 *     call NAME TEXT, cast NAME TEXT, link NAME    as the library does them
 *     hang          never returns
 *     later         prints "holding", and replies only once it is being stopped
 *     control       sends a control request down its channel
 *
 * With a state file, any message instead starts its key's maintenance, which counts its rounds.
 */
#include <coppice.h>
#include <err.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

static struct coppice *runtime;
static struct coppice_message *held;
static int channel;

static void on_stop(void *context)
{
    (void)context;
    if (held)
        coppice_reply(held, coppice_text("stopping"));
}

static void ask_for_shutdown(void)
{
    static const char frame[] = "\x13\0\0\0\1\1{\"verb\":\"shutdown\"}";
    if (write(channel, frame, sizeof frame - 1) < 0)
        err(1, "cannot write to the channel");
}

static void obey(struct coppice_message *message, void *context)
{
    (void)context;
    char line[256], verb[16] = "", name[64] = "", text[128] = "";
    snprintf(line, sizeof line, "%.*s", (int)message->body.size, message->body.data);
    sscanf(line, "%15s %63s %127[^\n]", verb, name, text);
    while (!strcmp(verb, "hang"))
        pause();

    struct coppice_message *later = coppice_defer(message);
    int error = 0;
    if (!strcmp(verb, "call")) {
        error = coppice_call(runtime, name, coppice_text(text), coppice_relay, later);
    } else if (!strcmp(verb, "cast")) {
        error = coppice_cast(runtime, name, coppice_text(text), coppice_relay, later);
    } else if (!strcmp(verb, "link")) {
        error = coppice_link(runtime, name, coppice_relay, later);
    } else if (!strcmp(verb, "later")) {
        held = later;
        warnx("holding");
    } else if (!strcmp(verb, "control")) {
        held = later;
        ask_for_shutdown();
    } else {
        coppice_replyf(later, "%d", getpid());
    }
    if (error)
        coppice_fail(later, "%s", coppice_error());
}

static void enrol(struct coppice_message *message, struct coppice_state *state, void *context)
{
    (void)message, (void)context;
    coppice_maintain(state, true);
}

static void count_round(struct coppice_state *state, void *context)
{
    (void)context;
    coppice_updatef(state, "%ld", strtol(state->data.data, NULL, 10) + 1);
}

int main(int argc, char **argv)
{
    const char *number = getenv("COPPICE_CHANNEL_FD");
    channel = number ? (int)strtol(number, NULL, 10) : -1;
    bool invokes = argc > 1 && !strcmp(argv[1], "invoker");
    runtime = coppice_open(&(struct coppice_options){.threading = invokes ? COPPICE_INVOKER : 0});
    if (!runtime)
        errx(1, "%s", coppice_error());
    struct coppice_actor actor = {obey, NULL, coppice_main_mailbox(runtime), false};
    struct coppice_service rounds = {"rounds", enrol, count_round, .maintenance_ms = 20};
    if ((getenv("COPPICE_STATE") && coppice_service_open(runtime, &rounds, &actor)) ||
        coppice_serve(runtime, &actor) || coppice_on_stop(runtime, on_stop, NULL) ||
        coppice_run(runtime))
        warnx("%s", coppice_error());
    return coppice_close(runtime) != 0;
}
