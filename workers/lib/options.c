#include "options.h"

#include <errno.h>
#include <stdlib.h>

#include "error.h"

enum {
    DEFAULT_BLOCKING_THREADS = 4,
    MAX_BLOCKING_THREADS = 1024,
    DEFAULT_DRAIN_MS = 5000,
    DEFAULT_CACHE_BYTES = 16 * 1024 * 1024,
};

/* In the order of their enums, whose first value after "configured" is the default. */
static const char *const threading_words[] = {"shared", "shared_network", "dedicated", NULL};
static const char *const idle_words[] = {"block", "backoff", "yield", "spin", NULL};

/* A program that a worker started inherits these variables, but they are not meant for it. */
static const char *configured(const char *variable, bool is_worker)
{
    const char *value = is_worker ? getenv(variable) : NULL;
    return value && *value ? value : NULL;
}

static int configured_word(const char *variable, const char *const *words, bool is_worker)
{
    const char *value = configured(variable, is_worker);
    for (int i = 0; words[i]; i++)
        if (!value || !strcmp(value, words[i]))
            return i + 1;
    return error_set(-EINVAL, "%s is \"%s\", which this libcoppice does not know; try \"%s\"",
                     variable, value, words[0]);
}

static char *copy_of(const char *text)
{
    return text ? xstrdup(text) : NULL;
}

int options_complete(struct coppice_options *options, bool is_worker)
{
    if (options->threading > COPPICE_INVOKER || options->receiver_idle > COPPICE_SPIN ||
        options->sender_idle > COPPICE_SPIN || options->conductor_idle > COPPICE_SPIN)
        return error_set(-EINVAL, "the options hold an unknown threading mode or idle strategy");
    if (options->blocking_threads > MAX_BLOCKING_THREADS)
        return error_set(-EINVAL, "blocking_threads may be at most %d", MAX_BLOCKING_THREADS);
    int threading = configured_word("COPPICE_THREADING", threading_words, is_worker);
    int idle = configured_word("COPPICE_IDLE", idle_words, is_worker);
    if (threading < 0 || idle < 0)
        return -EINVAL;

    if (!options->threading)
        options->threading = (enum coppice_threading)threading;
    if (!options->receiver_idle)
        options->receiver_idle = (enum coppice_idle)idle;
    if (!options->sender_idle)
        options->sender_idle = (enum coppice_idle)idle;
    if (!options->conductor_idle)
        options->conductor_idle = COPPICE_BLOCK;
    if (!options->blocking_threads)
        options->blocking_threads = DEFAULT_BLOCKING_THREADS;
    if (!options->drain_ms)
        options->drain_ms = DEFAULT_DRAIN_MS;
    if (!options->cache_bytes)
        options->cache_bytes = DEFAULT_CACHE_BYTES;
    options->state =
        copy_of(options->state ? options->state : configured("COPPICE_STATE", is_worker));
    options->socket = copy_of(options->socket);
    options->config = copy_of(options->config);
    return 0;
}

void options_free(struct coppice_options *options)
{
    free((char *)options->state);
    free((char *)options->socket);
    free((char *)options->config);
}
