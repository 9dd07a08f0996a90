#include "client/snapshot.h"

#include <inttypes.h>
#include <stdio.h>

#include "base/text.h"
#include "wire/client.h"

static void replace(json_t **place, json_t *item)
{
    json_decref(*place);
    *place = json_incref(item);
}

void snapshot_add(void *context, json_t *item)
{
    struct snapshot *snapshot = context;
    const char *name = reply_text(item, "name");
    json_t *known = table_get_name(&snapshot->by_name, name);
    if (item_is(item, "tree")) {
        replace(&snapshot->tree, item);
    } else if (item_is(item, "sample")) {
        replace(&snapshot->sample, item);
    } else if (item_is(item, "usage")) {
        if (known)
            json_object_update_missing(known, item);
    } else if (*name && !known) {
        VEC_PUSH(&snapshot->nodes, json_incref(item));
        table_put_name(&snapshot->by_name, name, item);
    }
}

void snapshot_free(struct snapshot *snapshot)
{
    json_decref(snapshot->tree);
    json_decref(snapshot->sample);
    VEC_EACH (node, &snapshot->nodes)
        json_decref(*node);
    VEC_FREE(&snapshot->nodes);
    table_free(&snapshot->by_name);
    *snapshot = (struct snapshot){0};
}

struct worker_count count_workers(const json_t *tree)
{
    struct worker_count count;
    char *text = count.text;
    int64_t total = reply_number(tree, "total"), down = reply_number(tree, "down");
    int64_t flapping = reply_number(tree, "flapping");
    int length =
        down ? snprintf(text, sizeof count.text, "%" PRId64 " of %" PRId64 " down", down, total)
             : snprintf(text, sizeof count.text, "%" PRId64 " worker%s", total,
                        plural((uint64_t)total));
    if (flapping)
        snprintf(text + length, sizeof count.text - (size_t)length, ", %" PRId64 " flapping",
                 flapping);
    return count;
}
