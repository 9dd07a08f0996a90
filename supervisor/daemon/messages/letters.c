/* Dead letters: each goes to the store, and to its target's file if that has one. */
#include <inttypes.h>

#include "base/text.h"
#include "daemon/json.h"
#include "daemon/messages/casts.h"

void letterbox_open(struct letterbox *box, struct messaging *messaging, const char *name)
{
    *box = (struct letterbox){.messaging = messaging, .name = xstrdup(name)};
}

void letterbox_set_file(struct letterbox *box, const char *path)
{
    if (path && box->path && strcmp(path, box->path) == 0)
        return;
    if (box->file)
        log_file_close(box->file);
    box->file = NULL;
    free(box->path);
    box->path = path ? xstrdup(path) : NULL;
}

json_t *letter_describe(const struct stored_letter *kept)
{
    const struct dead_letter *letter = &kept->letter;
    json_t *item = json_object();
    put_number(item, "time_ms", kept->time_ms);
    put_text(item, "target", kept->target);
    put_text(item, "fault", fault_name(letter->fault));
    put_value(item, "reason", json_from_bytes(letter->reason.data, letter->reason.size));
    put_number(item, "attempts", letter->attempts);
    if (letter->key.size > 0)
        json_set_bytes(item, "key", letter->key);
    json_set_bytes(item, "message", letter->body);
    return item;
}

void letterbox_write(struct letterbox *box, const struct stored_letter *kept)
{
    if (!box->path)
        return;
    if (!box->file)
        box->file = log_file_open(box->messaging->logs, box->path);
    json_t *item = letter_describe(kept);
    struct buf line = {0};
    buf_append_json(&line, item);
    if (!log_file_append(box->file, line.data, line.length))
        notice("a dead letter of %s was not written: %s is too slow", box->name, box->path);
    buf_free(&line);
    json_decref(item);
}

static void tell_unheard(void *owner)
{
    struct letterbox *box = owner;
    reminder_close(&box->reminder);
    if (box->unheard > 0)
        notice("%" PRIu64 " message%s to %s failed with no sender waiting; see `coppicectl "
               "dead-letters %s`",
               box->unheard, plural(box->unheard), box->name, box->name);
    box->unheard = 0;
}

void letterbox_count_unheard(struct letterbox *box, uint64_t count)
{
    if (count > 0 && box->unheard == 0)
        reminder_set(&box->reminder, box->messaging->loop, now_us() + SECOND, tell_unheard, box);
    box->unheard += count;
}

void letterbox_post(struct letterbox *box, const struct dead_letter *letter)
{
    struct messaging *messaging = box->messaging;
    uint64_t time_ms = daemon_wall_time(messaging->daemon, daemon_now(messaging->daemon));
    struct stored_letter *kept = stored_letter_make(box->name, time_ms, letter);
    if (letter->is_stored)
        spools_give_up(messaging->casts, letter->id, kept);
    else
        letterbox_write(box, kept);
    casts_keep_letter(messaging->casts, kept);
    letterbox_count_unheard(box, letter->is_unheard);
}

void letters_on_dead(void *owner, const struct dead_letter *letter)
{
    letterbox_post(&((struct target *)owner)->letterbox, letter);
}

void letterbox_close(struct letterbox *box)
{
    tell_unheard(box);
    letterbox_set_file(box, NULL);
    free(box->name);
}
