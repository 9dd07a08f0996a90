/*
 * library_worker [invoker]: an echo worker, or with a state file a counter, which as it ends prints
 * "commits UPDATES COMMITS".
 */
#include <coppice.h>
#include <err.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

static void send_back(struct coppice_message *message, void *context)
{
    (void)context;
    coppice_reply(message, message->body);
}

static void add(struct coppice_message *message, struct coppice_state *state, void *context)
{
    (void)context;
    coppice_updatef(state, "%llu", strtoull(state->data.data, NULL, 10) + 1);
    coppice_reply(message, state->data);
}

int main(int argc, char **argv)
{
    bool invokes = argc > 1 && !strcmp(argv[1], "invoker");
    struct coppice *runtime =
        coppice_open(&(struct coppice_options){.threading = invokes ? COPPICE_INVOKER : 0});
    if (!runtime)
        errx(1, "%s", coppice_error());
    struct coppice_actor actor = {send_back, NULL, coppice_main_mailbox(runtime), false};
    struct coppice_service counter = {.name = "counter", .handler = add};
    if ((getenv("COPPICE_STATE") && coppice_service_open(runtime, &counter, &actor)) ||
        coppice_serve(runtime, &actor) || coppice_run(runtime))
        errx(1, "%s", coppice_error());
    struct coppice_state_counters counters = coppice_count_state(runtime);
    printf("commits %" PRIu64 " %" PRIu64 "\n", counters.updates, counters.commits);
    return coppice_close(runtime) != 0;
}
