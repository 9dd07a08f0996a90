/*
 * Usage: jetstream URL COUNT BATCH
 * The least that a consumer can do: pulls that many jobs from the queue of the pool `echo`, and
 * acknowledges each.
 */
#include <nats/nats.h>
#include <stdlib.h>

enum { PATIENCE_MS = 10 * 1000 };

int main(int argc, char **argv)
{
    if (argc != 4)
        return 2;
    long left = strtol(argv[2], NULL, 10), batch = strtol(argv[3], NULL, 10);
    natsConnection *connection = NULL;
    jsCtx *context = NULL;
    natsSubscription *jobs = NULL;
    jsSubOptions bound;
    jsSubOptions_Init(&bound);
    bound.Stream = "coppice-jobs-echo";
    bound.Consumer = "machines";
    natsStatus status = natsConnection_ConnectTo(&connection, argv[1]);
    if (status == NATS_OK)
        status = natsConnection_JetStream(&context, connection, NULL);
    if (status == NATS_OK)
        status = js_PullSubscribe(&jobs, context, NULL, bound.Consumer, NULL, &bound, NULL);
    while (status == NATS_OK && left > 0) {
        natsMsgList list = {0};
        status = natsSubscription_Fetch(&list, jobs, (int)(left < batch ? left : batch),
                                        PATIENCE_MS, NULL);
        for (int i = 0; i < list.Count; i++)
            natsMsg_Ack(list.Msgs[i], NULL);
        left -= list.Count;
        natsMsgList_Destroy(&list);
    }
    if (status == NATS_OK)
        status = natsConnection_Flush(connection);
    if (status != NATS_OK)
        nats_PrintLastErrorStack(stderr);
    natsSubscription_Destroy(jobs);
    jsCtx_Destroy(context);
    natsConnection_Destroy(connection);
    nats_CloseAndWait(PATIENCE_MS);
    return status != NATS_OK;
}
