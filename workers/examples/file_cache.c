/*
 * Replies to a file's name with its contents. The cache never blocks: it hands each miss to a
 * reader with a blocking mailbox of its own, so a slow file holds up neither hits nor other misses.
 */
#include <coppice.h>
#include <err.h>
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>

enum { SLOTS = 256, MAX_FILE_BYTES = 256 * 1024 };

/* A name and then the contents. A new file takes its slot from any older one. */
struct slot {
    char *bytes;
    size_t name_size, size;
};

struct cache {
    struct coppice *runtime;
    struct slot slots[SLOTS];
};

struct miss {
    struct slot *slot;
    struct coppice_message *request;
};

static void read_file(struct coppice_message *message, void *context)
{
    (void)context;
    char *name = strndup(message->body.data, message->body.size);
    char *contents = malloc(MAX_FILE_BYTES + 1);
    FILE *file = name && contents ? fopen(name, "re") : NULL;
    size_t size = file ? fread(contents, 1, MAX_FILE_BYTES + 1, file) : 0;
    if (!file || ferror(file) || size > MAX_FILE_BYTES)
        coppice_fail(message, "cannot read %.*s: %s", (int)message->body.size, message->body.data,
                     strerror(size > MAX_FILE_BYTES ? EFBIG : errno));
    else
        coppice_reply(message, coppice_data(contents, size));
    if (file)
        fclose(file);
    free(contents);
    free(name);
}

static void remember(struct slot *slot, struct coppice_bytes name, struct coppice_bytes contents)
{
    free(slot->bytes);
    *slot = (struct slot){malloc(name.size + contents.size + 1), name.size, contents.size};
    if (!slot->bytes)
        return;
    memcpy(slot->bytes, name.data, name.size);
    memcpy(slot->bytes + name.size, contents.data, contents.size);
}

/* Back on the cache's mailbox, so it needs no lock. */
static void on_read(const struct coppice_result *result, void *context)
{
    struct miss *miss = context;
    if (!result->error)
        remember(miss->slot, miss->request->body, result->body);
    coppice_relay(result, miss->request);
    free(miss);
}

static void look_up(struct coppice_message *message, void *context)
{
    struct cache *cache = context;
    struct coppice_bytes name = message->body;
    size_t hash = 0;
    for (size_t i = 0; i < name.size; i++)
        hash = hash * 31 + (unsigned char)name.data[i];
    struct slot *slot = &cache->slots[hash % SLOTS];
    if (slot->bytes && slot->name_size == name.size && !memcmp(slot->bytes, name.data, name.size)) {
        coppice_reply(message, coppice_data(slot->bytes + name.size, slot->size));
        return;
    }

    struct miss *miss = malloc(sizeof *miss);
    if (!miss)
        err(1, "cannot note a miss");
    *miss = (struct miss){slot, coppice_defer(message)};
    struct coppice_actor reader = {.handler = read_file,
                                   .mailbox = coppice_mailbox_new_blocking(cache->runtime)};
    int error = coppice_send(&reader, miss->request->body, on_read, miss);
    if (error)
        on_read(&(struct coppice_result){error, coppice_text(coppice_error())}, miss);
    coppice_mailbox_free(reader.mailbox);
}

int main(void)
{
    static struct cache cache;
    struct coppice *runtime = cache.runtime = coppice_open(NULL);
    if (!runtime)
        errx(1, "%s", coppice_error());
    struct coppice_actor front = {look_up, &cache, coppice_main_mailbox(runtime), false};
    if (coppice_serve(runtime, &front) || coppice_run(runtime))
        errx(1, "%s", coppice_error());
    coppice_close(runtime);
    for (size_t i = 0; i < SLOTS; i++)
        free(cache.slots[i].bytes);
    return 0;
}
