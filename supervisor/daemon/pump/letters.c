/* Dead letters: the latest in memory, cut short, and each one whole in its target's file. */
#include <inttypes.h>

#include "base/text.h"
#include "daemon/control/json.h"
#include "daemon/pump/internal.h"

struct kept_letter {
    struct buf name, reason, key, body;
    size_t size; /* of the whole body */
    uint64_t time_ms;
    enum fault fault;
    unsigned attempts;
};

void letters_set_file(struct target *target, const char *path)
{
    if (path && target->letters_path && strcmp(path, target->letters_path) == 0)
        return;
    if (target->letters)
        log_file_close(target->letters);
    target->letters = NULL;
    free(target->letters_path);
    target->letters_path = path ? xstrdup(path) : NULL;
}

static json_t *describe(const char *name, uint64_t time_ms, const struct dead_letter *letter)
{
    json_t *item = json_object();
    put_number(item, "time_ms", time_ms);
    put_text(item, "target", name);
    put_text(item, "fault", fault_name(letter->fault));
    put_value(item, "reason", json_from_bytes(letter->reason.data, letter->reason.size));
    put_number(item, "attempts", letter->attempts);
    if (letter->key.size > 0)
        json_set_bytes(item, "key", letter->key);
    json_set_bytes(item, "message", letter->body);
    return item;
}

static void write_letter(struct target *target, uint64_t time_ms, const struct dead_letter *letter)
{
    if (!target->letters)
        target->letters = log_file_open(target->pump->logs, target->letters_path);
    json_t *item = describe(target->name, time_ms, letter);
    struct buf line = {0};
    buf_append_json(&line, item);
    if (!log_file_append(target->letters, line.data, line.length))
        notice("a dead letter of %s was not written: %s is too slow", target->name,
               target->letters_path);
    buf_free(&line);
    json_decref(item);
}

static void keep_start(struct buf *kept, struct bytes bytes)
{
    buf_clear(kept);
    if (bytes.size > 0)
        buf_append(kept, bytes.data, text_fit(bytes.data, bytes.size, DEAD_LETTER_KEPT_BYTES));
    buf_text(kept);
}

void letters_tell_unheard(void *owner)
{
    struct target *target = owner;
    reminder_close(&target->unheard_reminder);
    if (target->unheard > 0)
        notice("%" PRIu64 " message%s to %s failed with no sender waiting; %s%s", target->unheard,
               target->unheard == 1 ? "" : "s", target->name,
               target->letters_path ? "see " : "a `dead_letters` file would keep such messages",
               target->letters_path ? target->letters_path : "");
    target->unheard = 0;
}

void letters_on_dead(void *owner, const struct dead_letter *letter)
{
    struct target *target = owner;
    struct pump *pump = target->pump;
    if (!pump->letters)
        pump->letters = xcalloc(DEAD_LETTERS_KEPT, sizeof *pump->letters);
    struct kept_letter *kept = &pump->letters[pump->letter_count++ % DEAD_LETTERS_KEPT];
    keep_start(&kept->name, bytes_of(target->name));
    keep_start(&kept->reason, letter->reason);
    keep_start(&kept->key, letter->key);
    keep_start(&kept->body, letter->body);
    kept->size = letter->body.size;
    kept->time_ms = daemon_wall_time(pump->daemon, daemon_now(pump->daemon));
    kept->fault = letter->fault;
    kept->attempts = letter->attempts;
    if (target->letters_path)
        write_letter(target, kept->time_ms, letter);
    if (letter->is_unheard && target->unheard++ == 0)
        reminder_set(&target->unheard_reminder, pump->loop, pump_clock() + SECOND,
                     letters_tell_unheard, target);
}

json_t *letters_describe(const struct pump *pump, uint64_t serial)
{
    if (serial >= pump->letter_count || pump->letter_count - serial > DEAD_LETTERS_KEPT)
        return NULL;
    const struct kept_letter *kept = &pump->letters[serial % DEAD_LETTERS_KEPT];
    struct dead_letter letter = {kept->fault,          bytes_in(&kept->reason),
                                 bytes_in(&kept->key), bytes_in(&kept->body),
                                 kept->attempts,       false};
    json_t *item = describe(kept->name.data, kept->time_ms, &letter);
    put_text(item, "kind", "dead_letter");
    put_number(item, "size", kept->size);
    put_flag(item, "truncated", kept->body.length < kept->size);
    return item;
}

void letters_free(struct pump *pump)
{
    for (size_t i = 0; pump->letters && i < DEAD_LETTERS_KEPT; i++) {
        buf_free(&pump->letters[i].name);
        buf_free(&pump->letters[i].reason);
        buf_free(&pump->letters[i].key);
        buf_free(&pump->letters[i].body);
    }
    free(pump->letters);
}
