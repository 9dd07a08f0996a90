#include "supervisord/tail.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/text.h"
#include "supervisord/logs.h"

enum { HEAD_SIZE = 1024, READ_SIZE = 256 << 10 };

struct tail {
    const struct site *site;
    /* Of a file. */
    char *path;
    int fd;
    off_t offset;
    /* Of what Coppice remembers. */
    json_t *request;
    struct client lines;
    const char *stream;
    struct buf past;
    uint64_t since_ms;
    bool is_past_over;
};

static struct process *find_process(const struct site *site, const char *rest, const char **stream)
{
    const char *slash = strchrnul(rest, '/');
    char *name = xstrndup(rest, (size_t)(slash - rest));
    const struct process_group *group;
    struct process *process;
    config_find(site->config, name, &group, &process);
    free(name);
    *stream = !*slash || !strcmp(slash, "/stdout") ? "stdout"
              : !strcmp(slash, "/stderr")          ? "stderr"
                                                   : NULL;
    return *stream ? process : NULL;
}

struct tail *tail_open(const struct site *site, const char *path)
{
    const char *stream = "";
    bool is_of_process = text_starts_with(path, "/logtail/");
    const struct process *process =
        is_of_process ? find_process(site, path + strlen("/logtail/"), &stream) : NULL;
    if (!process && strcmp(path, "/mainlogtail") != 0)
        return NULL;
    struct log_place place = log_find(site, process, stream);
    struct tail *tail = xmalloc(sizeof *tail);
    *tail = (struct tail){site, place.path, .fd = -1, .lines.fd = -1, .stream = stream};
    if (process && place.kind == LOG_IS_MEMORY) {
        tail->request = log_request(process, true);
        tail->since_ms = process->history.cleared_ms;
    } else if (place.path && (tail->fd = log_open(site, place.path, O_RDONLY)) >= 0) {
        off_t size = lseek(tail->fd, 0, SEEK_END);
        tail->offset = size > HEAD_SIZE ? size - HEAD_SIZE : 0;
    } else if (place.kind != LOG_IS_EMPTY &&
               (!place.path || !process || !process->history.starts)) {
        tail_close(tail);
        return NULL;
    }
    return tail;
}

static void read_file(struct tail *tail, struct buf *out)
{
    struct stat held = {0}, named;
    if (tail->fd >= 0 && fstat(tail->fd, &held) == 0 && held.st_size < tail->offset) {
        buf_puts(out, "==> File truncated <==\n");
        tail->offset = 0;
    }
    if (held.st_size > tail->offset) {
        ssize_t size = pread(tail->fd, buf_reserve(out, READ_SIZE), READ_SIZE, tail->offset);
        buf_commit(out, size > 0 ? (size_t)size : 0);
        tail->offset += size > 0 ? size : 0;
    } else if (stat(tail->path, &named) == 0 && named.st_ino != held.st_ino) {
        if (tail->fd >= 0)
            close(tail->fd);
        tail->fd = log_open(tail->site, tail->path, O_RDONLY);
        tail->offset = 0;
    }
}

static void take_line(struct tail *tail, const json_t *item, struct buf *out)
{
    log_add_line(item, tail->stream, tail->since_ms, tail->is_past_over ? out : &tail->past);
    if (tail->past.length > HEAD_SIZE)
        buf_consume(&tail->past, tail->past.length - HEAD_SIZE);
    if (item_is(item, "present")) {
        buf_append(out, tail->past.data, tail->past.length);
        buf_free(&tail->past);
        tail->is_past_over = true;
    }
}

static void read_lines(struct tail *tail, struct buf *out)
{
    struct client *lines = &tail->lines;
    if (lines->fd < 0 || lines->has_ended) {
        client_close(lines);
        if ((lines->fd = wire_connect(&tail->site->target, &lines->error)) < 0)
            return;
        client_send(lines, json_incref(tail->request));
        /* After a crash of the supervisor, only what is new. */
        json_object_set_new(tail->request, "lines", json_integer(0));
    }
    for (size_t reads = 0; reads < 64 && out->length < READ_SIZE && client_read(lines); reads++) {
        for (json_t *item; client_has_reply(lines); json_decref(item))
            if (client_receive(lines, &item) == REPLY_ITEM)
                take_line(tail, item, out);
            else
                client_give_up(lines);
    }
}

void tail_read(struct tail *tail, struct buf *out)
{
    if (tail->path)
        read_file(tail, out);
    else if (tail->request)
        read_lines(tail, out);
}

void tail_close(struct tail *tail)
{
    if (tail->fd >= 0)
        close(tail->fd);
    client_close(&tail->lines);
    json_decref(tail->request);
    buf_free(&tail->past);
    free(tail->path);
    free(tail);
}
