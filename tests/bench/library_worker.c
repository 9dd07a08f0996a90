/*
 * library_worker [invoker|maintain|expire]: an echo worker, or with a state file a counter, which
 * as it ends prints "commits UPDATES COMMITS". Its keys may ask for maintenance, or expire in an
 * hour.
 */
#include <coppice.h>
#include <err.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

enum { HOUR_MS = 60 * 60 * 1000 };

static void send_back(struct coppice_message *message, void *context)
{
    (void)context;
    coppice_reply(message, message->body);
}

static void add(struct coppice_message *message, struct coppice_state *state, void *context)
{
    const char *mode = context;
    if (mode[0] == 'm')
        coppice_maintain(state, true);
    else if (mode[0] == 'e')
        coppice_expire(state, HOUR_MS);
    coppice_updatef(state, "%llu", strtoull(state->data.data, NULL, 10) + 1);
    coppice_reply(message, state->data);
}

static void leave_alone(struct coppice_state *state, void *context)
{
    (void)state, (void)context;
}

int main(int argc, char **argv)
{
    char *mode = argc > 1 ? argv[1] : "";
    bool invokes = !strcmp(mode, "invoker");
    struct coppice *runtime =
        coppice_open(&(struct coppice_options){.threading = invokes ? COPPICE_INVOKER : 0});
    if (!runtime)
        errx(1, "%s", coppice_error());
    struct coppice_actor actor = {send_back, NULL, coppice_main_mailbox(runtime), false};
    struct coppice_service counter = {.name = "counter", .handler = add, .context = mode};
    if (!strcmp(mode, "maintain"))
        counter.maintenance = leave_alone;
    if ((getenv("COPPICE_STATE") && coppice_service_open(runtime, &counter, &actor)) ||
        coppice_serve(runtime, &actor) || coppice_run(runtime))
        errx(1, "%s", coppice_error());
    struct coppice_state_counters counters = coppice_count_state(runtime);
    printf("commits %" PRIu64 " %" PRIu64 "\n", counters.updates, counters.commits);
    return coppice_close(runtime) != 0;
}
