/* What a machine learns from its control socket, and tells `status` about itself. */
#include "base/text.h"
#include "nats/bridge.h"
#include "wire/json_text.h"

enum { TREE_PATIENCE_MS = 250, MOST_ROUTEES_LISTED = 1000 };

/* Adds none for a name that has none. False if Coppice did not answer in time. */
static bool list_routees(const struct bridge *bridge, json_t *routees)
{
    json_t *reply = NULL;
    struct client client = {.deadline_ms = monotonic_ms() + TREE_PATIENCE_MS};
    enum reply_kind kind = REPLY_BROKEN;
    client.fd = wire_connect(&bridge->tree, &client.error);
    if (client.fd >= 0)
        client_send(&client,
                    json_pack("{ss s[s]}", "verb", "routees", "names", bridge->queue.pool));
    while (client.fd >= 0 && json_array_size(routees) < MOST_ROUTEES_LISTED &&
           (kind = client_receive(&client, &reply)) == REPLY_ITEM) {
        json_array_append_new(routees, reply);
        reply = NULL;
    }
    json_decref(reply);
    client_close(&client);
    return kind == REPLY_ITEM || kind == REPLY_RESULT;
}

bool tree_is_responsive(const struct bridge *bridge)
{
    json_t *routees = json_array();
    bool has_answered = list_routees(bridge, routees);
    json_decref(routees);
    return has_answered;
}

void roll_call_answer(struct bridge *bridge, const char *reply)
{
    /* The asker picks the subject. Any other could act in this login's name, or be refused it. */
    if (!reply || !text_starts_with(reply, INBOX_PREFIX))
        return;
    json_t *routees = json_array();
    list_routees(bridge, routees);
    json_t *machine =
        json_pack("{ss ss sI sI sI sI so}", "name", bridge->machine, "state",
                  bridge->stage != BRIDGE_SERVING ? "stopping"
                  : bridge->intake.room.slots > 0 ? "running"
                                                  : "waiting",
                  "slots", (json_int_t)bridge->intake.room.slots, "held",
                  (json_int_t)bridge->by_number.count, "replied", (json_int_t)bridge->replied,
                  "failed", (json_int_t)bridge->failed, "routees", routees);
    struct buf text = {0};
    buf_append_json(&text, machine);
    if (text.length)
        link_tell(&bridge->queue.link, reply, NULL, bytes_in(&text));
    buf_free(&text);
    json_decref(machine);
}
