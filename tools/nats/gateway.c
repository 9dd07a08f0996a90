#include "nats/gateway.h"

#include <errno.h>

#include "nats/sender.h"

static struct {
    enum { GATEWAY_UNUSED, GATEWAY_OPEN, GATEWAY_RUNNING } stage;
    struct queue queue;
    struct client client;
    pthread_t thread;
} gateway;

static void *run(void *unused)
{
    static const struct dialect frames = {client_take_message, message_append, false};
    char *breakage = NULL;
    int caught = sender_run(&gateway.queue, &gateway.client, &frames, &breakage);
    free(breakage); /* each request has been told */
    if (caught)
        link_die_of(caught);
    client_close(&gateway.client);
    nats_ReleaseThreadMemory();
    return unused;
}

int gateway_connect(struct invocation *invocation)
{
    gateway.stage = GATEWAY_OPEN;
    int outcome = queue_open(&gateway.queue, invocation), ends[2];
    if (outcome == OUTCOME_DONE)
        outcome = queue_visit(&gateway.queue, invocation);
    if (outcome != OUTCOME_DONE)
        return outcome;
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) != 0)
        return complain(OUTCOME_FAILED, "cannot make a socket: %s", strerror(errno));
    invocation->client.fd = ends[0];
    gateway.client = (struct client){.fd = ends[1]};
    int error = pthread_create(&gateway.thread, NULL, run, NULL);
    if (error)
        return complain(OUTCOME_FAILED, "cannot start a thread: %s", strerror(error));
    gateway.stage = GATEWAY_RUNNING;
    return OUTCOME_DONE;
}

int gateway_finish(struct invocation *invocation, int outcome)
{
    client_close(&invocation->client);
    if (gateway.stage == GATEWAY_RUNNING)
        pthread_join(gateway.thread, NULL);
    if (gateway.stage != GATEWAY_UNUSED)
        queue_close(&gateway.queue);
    return outcome;
}
