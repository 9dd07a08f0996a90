/* Opening keyed services, and taking their messages. */
#include <errno.h>
#include <stdlib.h>

#include "../mailbox.h"
#include "store.h"
#include "wire/message.h"

enum { DEFAULT_MAINTENANCE_MS = 1000, DEFAULT_VERSIONS = 4 };

static void take_request(struct coppice_message *message, void *context)
{
    struct service *service = context;
    struct store *store = service->store;
    struct turn *turn = turn_for_request(&service->code, &service->shelf, coppice_defer(message));
    if (turn->message.key.size > MESSAGE_MAX_KEY)
        turn_settle(turn, -EMSGSIZE, "a key may have up to 65535 bytes; put a tab after it");
    else
        batch_add(store, turn);
}

static void look_for_chores(struct coppice_message *message, void *context)
{
    (void)message;
    struct store *store = context;
    VEC_EACH (service, &store->services)
        maintenance_consider(*service, 0);
    expiry_inherit(store);
}

/* A process that has ended may have been the only one with a timer. */
static void store_inherit(struct store *store)
{
    struct coppice_actor actor = {look_for_chores, store, store->mailbox, false};
    coppice_send(&actor, coppice_text(""), NULL, NULL);
}

static void store_close(struct store *store)
{
    cache_free(&store->cache);
    VEC_EACH (service, &store->services) {
        table_free(&(*service)->shelf.by_key);
        buf_free(&(*service)->round_from);
        free((char *)(*service)->code.name);
        free(*service);
    }
    VEC_FREE(&store->services);
    file_close(store->file);
    free(store);
}

static int store_open(struct coppice *runtime)
{
    if (!runtime->options.state)
        return error_set(-EINVAL, "keyed state needs a file; run this as a worker with"
                                  " `protocol = library` and `state = FILE`");
    struct state_file *file;
    int error = file_open(runtime->options.state, &file);
    if (error < 0)
        return error;
    struct store *store = xcalloc(1, sizeof *store);
    store->runtime = runtime;
    store->file = file;
    store->mailbox = mailbox_new(runtime, true);
    cache_init(&store->cache, runtime->options.cache_bytes);
    runtime->store = store;
    runtime->store_inherit = store_inherit;
    runtime->store_close = store_close;
    return 0;
}

static int check_service(struct coppice *runtime, const struct coppice_service *code)
{
    if (runtime_check_setup(runtime, "coppice_service_open") < 0)
        return -EBUSY;
    if (!code->name || !*code->name || !code->handler)
        return error_set(-EINVAL, "a service needs a name and a handler");
    if (code->versions > HISTORY_SLOTS)
        return error_set(-EINVAL, "a service may keep at most %d versions", HISTORY_SLOTS);
    if (!runtime->store)
        return store_open(runtime);
    VEC_EACH (other, &runtime->store->services)
        if (!strcmp((*other)->code.name, code->name))
            return error_set(-EEXIST, "the service \"%s\" is open already", code->name);
    return 0;
}

int coppice_service_open(struct coppice *runtime, const struct coppice_service *service,
                         struct coppice_actor *actor)
{
    int error = check_service(runtime, service);
    if (error < 0)
        return error;
    struct store *store = runtime->store;
    struct service *opened = xcalloc(1, sizeof *opened);
    opened->store = store;
    opened->code = *service;
    opened->code.name = xstrdup(service->name);
    if (!service->maintenance_ms)
        opened->code.maintenance_ms = DEFAULT_MAINTENANCE_MS;
    opened->shelf.service = coppice_text(opened->code.name);
    opened->shelf.versions = service->versions ? service->versions : DEFAULT_VERSIONS;
    VEC_PUSH(&store->services, opened);
    store_inherit(store);
    *actor = (struct coppice_actor){take_request, opened, store->mailbox, false};
    return 0;
}

struct coppice_state_counters coppice_count_state(struct coppice *runtime)
{
    struct store *store = runtime->store;
    if (!store)
        return (struct coppice_state_counters){0};
    return (struct coppice_state_counters){store->updates, store->commits, store->conflicts,
                                           store->cached_keys, store->cached_bytes};
}
