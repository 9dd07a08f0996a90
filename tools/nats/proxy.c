/* `proxy`: a routee under `protocol = tagged`, whose messages become jobs. */
#include <inttypes.h>

#include "base/text.h"
#include "nats/sender.h"
#include "nats/verbs.h"

enum { MAX_TAG_SIZE = 20 };

static size_t scanned; /* of the input, for its next newline */

/* Under `protocol = lines` this would leave each caller waiting, so it gives up at once. */
static void refuse_input(struct client *client)
{
    complain(OUTCOME_USAGE, "a line does not start with an id and a tab; set `protocol = tagged`");
    client_give_up(client);
    scanned = 0;
}

static bool take_line(struct client *client, struct wire_message *request)
{
    struct bytes line;
    if (!buf_take_line(&client->in, &scanned, &line)) {
        if (client->in.length > MESSAGE_MAX_BODY + MAX_TAG_SIZE)
            refuse_input(client);
        return false;
    }
    char *tab = NULL;
    bool has_digit = line.size > 0 && line.data[0] >= '0' && line.data[0] <= '9';
    uint64_t id = has_digit ? strtoull(line.data, &tab, 10) : 0;
    if (!tab || *tab != '\t') {
        refuse_input(client);
        return false;
    }
    struct bytes body = {tab + 1, (size_t)(line.data + line.size - tab - 1)};
    *request = (struct wire_message){.type = MESSAGE_CALL, .id = id, .body = body};
    return true;
}

static void put_line(struct buf *out, const struct wire_message *answer)
{
    struct bytes body = answer->body;
    if (answer->type == MESSAGE_NOTICE) {
        complain(OUTCOME_DONE, "%.*s", (int)body.size, body.data);
    } else if (answer->code) {
        buf_printf(out, "%" PRIu64 "!\t", answer->id);
        text_plain(out, body.data, body.size);
        buf_putc(out, '\n');
    } else if (bytes_have_newline(body)) {
        buf_printf(out, "%" PRIu64 "!\tits reply has a line break in it\n", answer->id);
    } else {
        buf_printf(out, "%" PRIu64 "\t", answer->id);
        buf_append_line(out, body);
    }
}

int run_proxy(struct invocation *invocation)
{
    static const struct dialect tagged = {take_line, put_line, true};
    static struct queue queue;
    int outcome = queue_open(&queue, invocation);
    if (outcome == OUTCOME_DONE && queue_join(&queue, NULL, &outcome)) {
        struct client client = client_on_stdio();
        char *breakage = NULL;
        sender_run(&queue, &client, &tagged, &breakage);
        if (breakage)
            outcome = complain(OUTCOME_FAILED, "%s", breakage);
        else if (client.is_garbled)
            outcome = OUTCOME_USAGE;
        free(breakage);
        client_close(&client);
    }
    queue_close(&queue);
    return outcome;
}
