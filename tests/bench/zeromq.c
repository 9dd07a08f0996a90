/*
 * The peer for pools: client -> ROUTER/DEALER proxy -> echo workers, over ipc in this directory.
 *     zeromq proxy | zeromq worker | zeromq client COUNT IN_FLIGHT
 * The client prints its messages a second, and the median time between replies in microseconds.
 */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <zmq.h>

#include "bench/samples.h"

#define FRONT "ipc://front.sock"
#define BACK "ipc://back.sock"

static void *open_socket(void *context, int type, int (*attach)(void *, const char *),
                         const char *address)
{
    void *socket = zmq_socket(context, type);
    const int no_limit = 0; /* or a ROUTER drops messages */
    zmq_setsockopt(socket, ZMQ_SNDHWM, &no_limit, sizeof no_limit);
    zmq_setsockopt(socket, ZMQ_RCVHWM, &no_limit, sizeof no_limit);
    if (attach(socket, address) != 0) {
        fprintf(stderr, "%s: %s\n", address, zmq_strerror(zmq_errno()));
        exit(1);
    }
    return socket;
}

static void echo(void *socket)
{
    zmq_msg_t part;
    zmq_msg_init(&part);
    while (zmq_msg_recv(&part, socket, 0) >= 0)
        zmq_msg_send(&part, socket, zmq_msg_more(&part) ? ZMQ_SNDMORE : 0);
}

static void exchange(void *socket, size_t count, size_t in_flight, struct samples *samples)
{
    char message[MESSAGE_BYTES] = {0};
    for (size_t sent = 0, received = 0; received < count; received++) {
        for (; sent < count && sent - received < in_flight; sent++)
            zmq_send(socket, message, sizeof message, 0);
        if (zmq_recv(socket, message, sizeof message, 0) != sizeof message)
            exit(1);
        if (samples && in_flight == 1)
            samples_take(samples);
    }
}

int main(int argc, char **argv)
{
    void *context = zmq_ctx_new();
    if (argc == 2 && strcmp(argv[1], "proxy") == 0) {
        zmq_proxy(open_socket(context, ZMQ_ROUTER, zmq_bind, FRONT),
                  open_socket(context, ZMQ_DEALER, zmq_bind, BACK), NULL);
    } else if (argc == 2 && strcmp(argv[1], "worker") == 0) {
        echo(open_socket(context, ZMQ_DEALER, zmq_connect, BACK));
    } else if (argc == 4 && strcmp(argv[1], "client") == 0) {
        void *socket = open_socket(context, ZMQ_DEALER, zmq_connect, FRONT);
        size_t count = strtoul(argv[2], NULL, 10);
        exchange(socket, WARM_UP_MESSAGES, 1, NULL);
        struct samples samples = samples_begin();
        exchange(socket, count, strtoul(argv[3], NULL, 10), &samples);
        samples_report(&samples, count);
        return 0;
    }
    return 2;
}
