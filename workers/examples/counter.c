/* A durable counter for each key. `add` and `get` reply with the count. */
#include <coppice.h>
#include <err.h>
#include <stdlib.h>

static void count(struct coppice_message *message, struct coppice_state *state, void *context)
{
    (void)context;
    unsigned long long total = strtoull(state->data.data, NULL, 10);
    if (coppice_equals(message->body, "add")) {
        coppice_updatef(state, "%llu", total + 1);
        coppice_reply(message, state->data);
    } else if (coppice_equals(message->body, "get")) {
        coppice_replyf(message, "%llu", total);
    } else {
        coppice_fail(message, "send `add` or `get` with --key KEY, or after the key and a tab");
    }
}

int main(void)
{
    struct coppice_service service = {.name = "counter", .handler = count};
    struct coppice_actor counter;
    struct coppice *runtime = coppice_open(NULL);
    bool failed = !runtime || coppice_service_open(runtime, &service, &counter) ||
                  coppice_serve(runtime, &counter) || coppice_run(runtime);
    if (failed)
        warnx("%s", coppice_error());
    coppice_close(runtime);
    return failed;
}
