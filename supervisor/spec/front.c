#include "spec/front.h"

#include <inttypes.h>

#include "base/search_path.h"
#include "spec/host.h"
#include "spec/words.h"

struct raw_section *front_outline(struct document *document, const struct raw_section *server)
{
    struct origin origin = raw_find(server, "port")->origin;
    const struct entry entries[] = {{"command", FRONT_PROGRAM, origin, {0}},
                                    {"ready", "notify", origin, {0}}};
    char *name = xasprintf("front@%s", server->name);
    struct raw_section *front = arena_alloc(&document->arena, sizeof *front);
    /* In the root directory, no new release replaces it. */
    *front = (struct raw_section){.kind = "worker",
                                  .name = arena_text(&document->arena, name),
                                  .directory = "/",
                                  .origin = origin};
    front->entries.items = arena_copy(&document->arena, entries, sizeof entries);
    front->entries.count = COUNT_OF(entries);
    free(name);
    return front;
}

/* Debian puts it in /usr/sbin, which only root has in its PATH. */
char *front_find_haproxy(const char *search)
{
    char *path = search ? host_find_program("/", search, "haproxy") : NULL;
    return path ? path : host_find_program("/", DEFAULT_SEARCH_PATH, "haproxy");
}

static const char *compose_command(struct spec_storage *storage, const struct section *server)
{
    char *haproxy = front_find_haproxy(scope_get(&storage->inherited, "PATH"));
    struct buf command = {0};
    buf_puts(&command, FRONT_PROGRAM " ");
    words_quote(server->name, &command);
    buf_printf(&command, " %s %" PRIu64 " ", port_mode_names[server->port_mode],
               server->worker.ready_timeout_ms);
    words_quote(haproxy ? haproxy : "haproxy", &command);
    const char *kept = arena_text(&storage->arena, buf_text(&command));
    buf_free(&command);
    free(haproxy);
    return kept;
}

void front_settle(struct builder *builder, struct section *front)
{
    struct arena *arena = &builder->storage->arena;
    struct section *server = (struct section *)front->behind;
    ((struct templates *)front->templates)->command = compose_command(builder->storage, server);
    front->canary_ms = 0;
    front->listen = (struct address_list){&server->port, server->port.kind ? 1 : 0};
    front->worker.log_format = front->parent->worker.log_format;
    front->worker.stop_timeout_ms = server->worker.stop_timeout_ms;

    /* So it stops last, and carries the replies of processes that are draining. */
    struct section_list *after = &server->after;
    const struct section **items = arena_alloc(arena, (after->count + 1) * sizeof *items);
    for (size_t i = 0; i < after->count; i++)
        items[i] = after->items[i];
    items[after->count] = front;
    *after = (struct section_list){items, after->count + 1};
}
