#include "daemon/store/store.h"

#include <errno.h>

#include "daemon/store/tables.h"
#include "os/thread.h"

#define MARKS_FILE "messages.marks"

struct store {
    struct state_dir *dir;
    void (*on_done)(void *owner);
    void *owner;

    pthread_t thread;
    bool has_thread;
    uv_sem_t begun, done;
    uv_async_t bell;
    struct store_batch *batch; /* under way; null tells the thread to end */

    bool is_open, is_recovered;
    struct database database;
    struct marks marks;
};

bool store_exists(const struct state_dir *dir)
{
    return state_dir_has(dir, DATABASE_FILE);
}

/* ---- In the thread ---- */

static void fail_batch(struct store_batch *batch, const char *error)
{
    for (int part = 0; part < PARTS; part++)
        batch->errors[part] = xstrdup(error);
}

static bool recover(struct store *store, struct buf *error)
{
    if (store->is_recovered)
        return true;
    char *path = state_dir_file(store->dir, MARKS_FILE, error);
    if (!marks_open(&store->marks, path))
        buf_printf(error, "cannot write %s: %s", path, strerror(errno));
    else if ((store->is_recovered = tables_recover(&store->database, &store->marks)))
        marks_wipe(&store->marks);
    free(path);
    return store->is_recovered;
}

static void open_files(struct store *store, struct store_batch *batch)
{
    struct database *database = &store->database;
    char *path = state_dir_file(store->dir, DATABASE_FILE, &database->error);
    /* In a new file, casts would get the ids of those that came over in an upgrade. */
    const char *schema = store->is_recovered ? NULL : tables_schema;
    store->is_open =
        path && database_open(database, path, schema) && recover(store, &database->error);
    if (store->is_open) {
        state_dir_sync(store->dir);
        return;
    }
    fail_batch(batch, buf_text(&database->error));
    batch->may_mend = !database->is_unusable && (store->is_recovered || store_exists(store->dir));
    if (!store->is_recovered)
        marks_close(&store->marks);
    database_close(database);
}

static void *run(void *context)
{
    struct store *store = context;
    for (uv_sem_wait(&store->begun); store->batch; uv_sem_wait(&store->begun)) {
        if (!store->is_open)
            open_files(store, store->batch);
        if (store->is_open)
            tables_apply(&store->database, store->batch);
        uv_sem_post(&store->done);
        uv_async_send(&store->bell);
    }
    /* The machine may restart before the next run, which could then not use the marks. */
    if (store->is_open)
        tables_recover(&store->database, &store->marks);
    database_close(&store->database);
    return NULL;
}

/* ---- On the loop ---- */

static void finish(struct store *store)
{
    store->batch = NULL;
    marks_mend(&store->marks);
    uv_unref((uv_handle_t *)&store->bell);
    store->on_done(store->owner);
}

static void on_bell(uv_async_t *bell)
{
    struct store *store = CONTAINER_OF(bell, struct store, bell);
    if (uv_sem_trywait(&store->done) == 0)
        finish(store);
}

struct store *store_open(uv_loop_t *loop, struct state_dir *dir, void (*on_done)(void *owner),
                         void *owner)
{
    struct store *store = xmalloc(sizeof *store);
    *store = (struct store){.dir = dir,
                            .on_done = on_done,
                            .owner = owner,
                            .database = CLOSED_DATABASE,
                            .marks.fd = -1};
    uv_sem_init(&store->begun, 0);
    uv_sem_init(&store->done, 0);
    uv_async_init(loop, &store->bell, on_bell);
    return store;
}

bool store_is_recovered(const struct store *store)
{
    return store->is_recovered;
}

void store_resume(struct store *store)
{
    struct buf error = {0};
    char *path = state_dir_file(store->dir, MARKS_FILE, &error);
    if (path)
        marks_open(&store->marks, path);
    store->is_recovered = true;
    buf_free(&error);
    free(path);
}

void store_begin(struct store *store, struct store_batch *batch)
{
    store->batch = batch;
    uv_ref((uv_handle_t *)&store->bell);
    if (!store->has_thread)
        store->has_thread = thread_start(&store->thread, run, store);
    if (store->has_thread) {
        uv_sem_post(&store->begun);
        return;
    }
    fail_batch(batch, "cannot start a thread to write with; raise the limit on processes");
    batch->may_mend = true;
    uv_sem_post(&store->done);
    uv_async_send(&store->bell);
}

void store_await(struct store *store)
{
    if (!store->batch)
        return;
    uv_sem_wait(&store->done);
    finish(store);
}

struct marks *store_marks(struct store *store)
{
    return &store->marks;
}

static void free_store(uv_handle_t *bell)
{
    free(CONTAINER_OF(bell, struct store, bell));
}

void store_close(struct store *store)
{
    marks_write(&store->marks);
    if (store->has_thread) {
        uv_sem_post(&store->begun);
        pthread_join(store->thread, NULL);
    }
    marks_close(&store->marks);
    uv_sem_destroy(&store->begun);
    uv_sem_destroy(&store->done);
    uv_close((uv_handle_t *)&store->bell, free_store);
}
