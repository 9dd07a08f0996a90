#include "daemon/control/scribe.h"

#include <errno.h>
#include <fcntl.h>
#include <stdatomic.h>
#include <sys/stat.h>

#include "base/fd.h"
#include "os/replace.h"
#include "os/thread.h"

enum {
    /* It is written anew at twice what it kept and this much more, so the cost stays linear. */
    SLACK_BYTES = 64 << 10,
    READ_MAX = 4 * INCIDENTS_SIZE_MAX,
    PLAIN_FILE = O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC,
};

/* False unless the file is as the last visit left it, and has room. */
static bool append(struct scribe *scribe, const char *path)
{
    struct bookmark *bookmark = &scribe->bookmark;
    if (!bookmark->size || bookmark->size > 2 * bookmark->kept_size + SLACK_BYTES)
        return false;
    struct stat status;
    int fd = open(path, O_WRONLY | O_APPEND | PLAIN_FILE);
    bool is_added = fd >= 0 && fstat(fd, &status) == 0 &&
                    (size_t)status.st_size == bookmark->size &&
                    !write_all(fd, bytes_in(&scribe->ends));
    fd_close(&fd);
    bookmark->size += scribe->ends.length;
    return is_added;
}

/* Reads the file, and writes it anew if there is anything to add. Returns what is wrong, or null.
 */
static const char *revise(struct scribe *scribe, const char *path, struct buf *text)
{
    scribe->bookmark = (struct bookmark){0};
    int error = read_file_up_to(path, PLAIN_FILE, READ_MAX, text);
    if (error && error != ENOENT)
        return strerror(error);
    int64_t format = incidents_format(bytes_in(text));
    if (format > INCIDENTS_FORMAT)
        return "a newer Coppice wrote it";
    size_t size = text->length;
    bool is_whole = size && format == INCIDENTS_FORMAT && text->data[size - 1] == '\n';
    buf_putc(text, '\n');
    buf_append(text, scribe->ends.data, scribe->ends.length);
    incidents_parse(&scribe->incidents, bytes_in(text));
    const struct buf *kept = &scribe->incidents.text;
    if (!scribe->ends.length) {
        scribe->bookmark = (struct bookmark){is_whole ? size : 0, kept->length};
        return NULL;
    }
    /* Only a file that has something to lose is worth the wait for fsync(). */
    if ((error = replace_file(path, bytes_in(kept), size > 0)))
        return strerror(error);
    scribe->bookmark = (struct bookmark){kept->length, kept->length};
    return NULL;
}

static void *visit(void *context)
{
    struct scribe *scribe = context;
    char *path = scribe->ends.length || state_dir_has(scribe->dir, INCIDENTS_FILE)
                     ? state_dir_file(scribe->dir, INCIDENTS_FILE, &scribe->error)
                     : NULL;
    struct buf text = {0};
    const char *wrong = path && !append(scribe, path) ? revise(scribe, path, &text) : NULL;
    if (wrong)
        buf_printf(&scribe->error, "cannot use %s: %s", path, wrong);
    if (!scribe->wants_incidents)
        incidents_free(&scribe->incidents);
    bool was_large = text.length > SLACK_BYTES;
    buf_free(&text);
    if (was_large)
        return_free_memory();
    free(path);
    state_dir_free(scribe->dir);
    uv_async_t *bell = atomic_exchange(&scribe->bell, NULL);
    if (bell)
        uv_async_send(bell);
    return NULL;
}

bool scribe_start(struct scribe *scribe, struct state_dir *dir, uv_async_t *bell)
{
    scribe->dir = state_dir_retain(dir);
    scribe->bell = bell;
    if (thread_start(&scribe->thread, visit, scribe))
        return true;
    state_dir_free(dir);
    buf_puts(&scribe->error, "cannot start a thread; raise the limit on processes");
    return false;
}

bool scribe_is_done(struct scribe *scribe)
{
    return !scribe->bell;
}

bool scribe_await(struct scribe *scribe, unsigned seconds)
{
    struct timespec deadline;
    clock_gettime(CLOCK_REALTIME, &deadline);
    deadline.tv_sec += seconds;
    if (pthread_timedjoin_np(scribe->thread, NULL, &deadline) == 0)
        return true;
    bool is_stuck = atomic_exchange(&scribe->bell, NULL);
    if (is_stuck)
        pthread_detach(scribe->thread);
    else
        pthread_join(scribe->thread, NULL);
    return !is_stuck;
}

void scribe_free(struct scribe *scribe)
{
    incidents_free(&scribe->incidents);
    buf_free(&scribe->ends);
    buf_free(&scribe->error);
    free(scribe);
}
