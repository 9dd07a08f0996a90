#include "coppicectl/top/line.h"

void line_ask(struct line *line, json_t *request, const struct hearer *hearer)
{
    line->hearer = hearer;
    client_send(&line->client, request);
}

void line_close(struct line *line)
{
    client_close(&line->client);
    *line = NO_LINE;
}

static void conclude(const struct hearer *hearer, struct top *top, json_t *result)
{
    if (hearer)
        hearer->on_result(top, result);
    json_decref(result);
}

static void break_off(struct line *line, struct top *top)
{
    const struct hearer *hearer = line->hearer;
    line_close(line);
    conclude(hearer, top,
             json_pack("{si ss}", "code", OUTCOME_NO_DAEMON, "error", "the daemon has gone away"));
}

void line_hear(struct line *line, struct top *top)
{
    struct client *client = &line->client;
    client_read(client);
    if (client->has_ended)
        break_off(line, top);
    while (client_has_reply(client)) {
        const struct hearer *hearer = line->hearer;
        json_t *reply;
        enum reply_kind kind = client_receive(client, &reply);
        if (kind == REPLY_RESULT) {
            line->hearer = NULL;
            conclude(hearer, top, reply);
            continue;
        }
        if (kind != REPLY_ITEM)
            break_off(line, top);
        else if (hearer && hearer->on_item)
            hearer->on_item(top, reply);
        json_decref(reply);
    }
}
