/* Reaching the daemon and hearing it out, with the messages for when that fails. */
#include <errno.h>
#include <limits.h>
#include <poll.h>
#include <unistd.h>

#include "base/duration.h"
#include "client/output.h"
#include "coppicectl/exchange.h"

enum { INTRODUCTION_PATIENCE_MS = 1000 };

static void introduce_tree(const char *socket)
{
    struct client client = {.fd = wire_dial(socket, true), .patience_ms = INTRODUCTION_PATIENCE_MS};
    json_t *summary = NULL;
    if (client.fd >= 0) {
        client_send(&client, json_pack("{ss sb}", "verb", "status", "rows", true));
        client_receive(&client, &summary);
    }
    if (*reply_text(summary, "config"))
        print_plain(stderr, "  -c %s\n", reply_text(summary, "config"));
    else
        print_plain(stderr, "  --socket %s\n", socket);
    json_decref(summary);
    client_close(&client);
}

static void list_running_trees(void)
{
    path_list sockets = {0};
    wire_running_trees(&sockets);
    VEC_EACH (socket, &sockets)
        introduce_tree(*socket);
    VEC_FREE_ALL(&sockets);
}

int invocation_connect(struct invocation *invocation)
{
    struct client *client = &invocation->client;
    if (client->fd >= 0)
        return OUTCOME_DONE;
    struct wire_target certain = invocation->target;
    certain.only_reads = false;
    buf_clear(&client->error);
    client->fd = wire_connect(&certain, &client->error);
    if (client->fd == -ENOTUNIQ && invocation->target.only_reads) {
        buf_clear(&client->error);
        client->fd = wire_connect(&invocation->target, &client->error);
        struct buf refusal = {0};
        char *config = client->fd >= 0 ? nearby_config(&refusal) : NULL;
        if (config)
            complain(OUTCOME_DONE, "%s%s is not running; this is another tree",
                     *config == '/' ? "" : "./", config);
        free(config);
        buf_free(&refusal);
    }
    if (client->fd >= 0)
        return OUTCOME_DONE;
    complain(OUTCOME_NO_DAEMON, "%s", buf_text(&client->error));
    if (client->fd == -ENOTUNIQ)
        list_running_trees();
    return OUTCOME_NO_DAEMON;
}

json_t *invocation_request(const struct invocation *invocation, const char *verb, int first_name)
{
    json_t *names = json_array();
    for (int i = first_name; i < invocation->argument_count; i++)
        json_array_append_new(names, json_from_text(invocation->arguments[i]));
    json_t *request = json_pack("{ss so}", "verb", verb, "names", names);
    if (invocation->no_wait)
        json_object_set_new(request, "no_wait", json_true());
    return request;
}

static int take_result(struct exchange *exchange, json_t *result)
{
    exchange->result = result;
    if (*reply_text(result, "error"))
        complain(OUTCOME_FAILED, "%s", reply_text(result, "error"));
    print_lines(stderr, "  ", json_object_get(result, "lines"), SIZE_MAX);
    return (int)reply_number(result, "code");
}

static int take_timeout(const struct invocation *invocation, struct exchange *exchange)
{
    exchange->timed_out = true;
    if (exchange->ends_at_timeout)
        return OUTCOME_DONE;
    if (!invocation->timeout_ms)
        return complain(OUTCOME_FAILED, "the daemon has not answered for %s; is it frozen?",
                        duration_exact(invocation->client.patience_ms).text);
    return complain(OUTCOME_FAILED, "timed out after %s%s",
                    duration_exact(invocation->timeout_ms).text,
                    invocation->verb->traits & VERB_WAITS ? "; the daemon carries on with it" : "");
}

/* Or `logs -f | grep -m1 ready` would last until the line after the one that it wanted. */
static bool reader_leaves_first(const struct client *client)
{
    struct pollfd watched[] = {{.fd = STDOUT_FILENO}, {.fd = client->fd, .events = POLLIN}};
    poll(watched, COUNT_OF(watched), client_ms_left(client));
    return watched[0].revents & (POLLERR | POLLHUP);
}

int invocation_exchange(struct invocation *invocation, json_t *request, struct exchange *exchange)
{
    if (invocation_connect(invocation) != OUTCOME_DONE) {
        json_decref(request);
        return OUTCOME_NO_DAEMON;
    }
    client_send(&invocation->client, request);
    return invocation_hear(invocation, exchange);
}

int invocation_hear(struct invocation *invocation, struct exchange *exchange)
{
    struct client *client = &invocation->client;
    while (client_has_reply(client) || fflush(stdout) == 0) {
        bool is_following = exchange->ends_at_timeout && !client->patience_ms;
        if (is_following && !client_has_reply(client) && reader_leaves_first(client))
            return OUTCOME_DONE;
        json_t *reply;
        switch (client_receive(client, &reply)) {
        case REPLY_ITEM:
            if (item_is(reply, "waiting"))
                complain(OUTCOME_DONE, "%s", reply_text(reply, "text"));
            else if (exchange->on_item)
                exchange->on_item(exchange->context, reply);
            json_decref(reply);
            break;
        case REPLY_RESULT:
            return take_result(exchange, reply);
        case REPLY_TIMED_OUT:
            return take_timeout(invocation, exchange);
        case REPLY_BROKEN:
            return complain(OUTCOME_NO_DAEMON, "%s", buf_text(&client->error));
        }
    }
    return OUTCOME_FAILED;
}

int invocation_ask(struct invocation *invocation, json_t *request, struct exchange exchange)
{
    int outcome = invocation_exchange(invocation, request, &exchange);
    json_decref(exchange.result);
    return outcome;
}

void gather_into_array(void *array, json_t *item)
{
    json_array_append(array, item);
}
