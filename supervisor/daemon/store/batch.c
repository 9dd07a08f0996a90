#include "daemon/store/batch.h"

/* Copies the bytes to `*at`, and moves that past them. */
static struct bytes place(char **at, struct bytes bytes)
{
    if (bytes.size > 0)
        memcpy(*at, bytes.data, bytes.size);
    *at += bytes.size;
    return (struct bytes){*at - bytes.size, bytes.size};
}

struct stored_cast *stored_cast_make(int64_t id, unsigned attempts, struct bytes key,
                                     struct bytes body)
{
    struct stored_cast *cast = xmalloc(sizeof *cast + key.size + body.size);
    char *at = cast->bytes;
    cast->id = id;
    cast->attempts = attempts;
    cast->key = place(&at, key);
    cast->body = place(&at, body);
    return cast;
}

struct stored_letter *stored_letter_make(const char *target, uint64_t time_ms,
                                         const struct dead_letter *letter)
{
    struct bytes name = {target, strlen(target) + 1};
    struct stored_letter *kept = xmalloc(sizeof *kept + name.size + letter->reason.size +
                                         letter->key.size + letter->body.size);
    *kept = (struct stored_letter){.time_ms = time_ms, .letter = *letter};
    char *at = kept->bytes;
    kept->target = place(&at, name).data;
    kept->letter.reason = place(&at, letter->reason);
    kept->letter.key = place(&at, letter->key);
    kept->letter.body = place(&at, letter->body);
    return kept;
}

void letter_list_free(letter_list *letters)
{
    VEC_FREE_ALL(letters);
}

void additions_append(struct buf *additions, struct bytes key, struct bytes body)
{
    const uint32_t sizes[] = {(uint32_t)key.size, (uint32_t)body.size};
    size_t size = sizeof sizes + key.size + body.size;
    char *at = buf_reserve(additions, size);
    place(&at, (struct bytes){(const char *)sizes, sizeof sizes});
    place(&at, key);
    place(&at, body);
    buf_commit(additions, size);
}

bool additions_next(struct bytes *rest, struct bytes *key, struct bytes *body)
{
    uint32_t sizes[2];
    if (rest->size == 0)
        return false;
    memcpy(sizes, rest->data, sizeof sizes);
    *key = (struct bytes){rest->data + sizeof sizes, sizes[0]};
    *body = (struct bytes){key->data + key->size, sizes[1]};
    *rest =
        (struct bytes){body->data + body->size, rest->size - sizeof sizes - key->size - body->size};
    return true;
}

void letter_work_clear(struct letter_work *work)
{
    VEC_EACH (move, &work->moves)
        free(move->to);
    VEC_FREE(&work->moves);
    letter_list_free(&work->page);
}

void store_batch_free(struct store_batch *batch)
{
    VEC_FREE(&batch->ended);
    letter_list_free(&batch->letters);
    VEC_FREE(&batch->queues);
    VEC_FREE(&batch->walks);
    for (int part = 0; part < PARTS; part++)
        free(batch->errors[part]);
    VEC_EACH (backlog, &batch->backlogs)
        free(backlog->name);
    VEC_FREE(&batch->backlogs);
    *batch = (struct store_batch){0};
}
