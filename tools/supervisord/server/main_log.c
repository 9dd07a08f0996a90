#include "supervisord/server/main_log.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <unistd.h>

#include "base/text.h"
#include "os/logfile.h"
#include "supervisord/logs.h"

#define APPEND (O_WRONLY | O_APPEND | O_CREAT)

enum { BACKUPS_MAX = 10000 };

static bool is_set(const struct site *site, const char *key)
{
    return record_number(&site->config->daemon, key);
}

static bool is_wanted(const struct site *site, enum level level)
{
    static const char *const names[] = {[LEVEL_INFO] = "info",
                                        [LEVEL_WARN] = "warn",
                                        [LEVEL_ERROR] = "error",
                                        [LEVEL_CRITICAL] = "critical"};
    struct bytes least = record_bytes(&site->config->daemon, "loglevel");
    for (size_t i = level + 1; i < COUNT_OF(names); i++)
        if (least.size >= strlen(names[i]) && !strncasecmp(least.data, names[i], strlen(names[i])))
            return false;
    return true;
}

bool main_log_check(const struct site *site, struct buf *error)
{
    struct log_place place = log_find(site, NULL, "");
    int fd = place.path ? log_open(site, place.path, APPEND) : -1;
    bool is_usable = fd >= 0 || !place.path || errno == EINVAL;
    if (!is_usable)
        buf_printf(error, "cannot write the logfile %s: %s", place.path, logfile_explain(errno));
    if (fd >= 0)
        close(fd);
    free(place.path);
    return is_usable;
}

static void rotate(const struct site *site, const char *path, int fd)
{
    int64_t backups = (int64_t)record_number(&site->config->daemon, "logfile_backups");
    if (backups <= 0)
        (void)!ftruncate(fd, 0);
    for (int64_t i = backups < BACKUPS_MAX ? backups : BACKUPS_MAX; i > 0; i--) {
        char *from = i > 1 ? xasprintf("%s.%lld", path, (long long)i - 1) : xstrdup(path);
        char *to = xasprintf("%s.%lld", path, (long long)i);
        rename(from, to);
        free(from);
        free(to);
    }
    int next = log_open(site, path, APPEND);
    if (next >= 0)
        close(next);
}

static void write_file(const struct site *site, const char *path, const struct buf *line)
{
    int fd = log_open(site, path, APPEND);
    if (fd < 0)
        return;
    uint64_t most = record_number(&site->config->daemon, "logfile_maxbytes");
    if (write(fd, line->data, line->length) > 0 && most && (uint64_t)lseek(fd, 0, SEEK_END) >= most)
        rotate(site, path, fd);
    close(fd);
}

/* The descriptor that a `logfile` such as /dev/stdout stands for, or -1. */
static int stream_named(const struct site *site)
{
    static const char *const names[][2] = {{"/dev/stdout", "/dev/stderr"},
                                           {"/dev/fd/1", "/dev/fd/2"},
                                           {"/proc/self/fd/1", "/proc/self/fd/2"},
                                           {"/proc/1/fd/1", "/proc/1/fd/2"}};
    char *path = record_text(&site->config->daemon, "logfile");
    int fd = -1;
    for (size_t i = 0; path && i < COUNT_OF(names); i++)
        for (int j = 0; j < 2; j++)
            fd = strcmp(path, names[i][j]) ? fd : STDOUT_FILENO + j;
    free(path);
    return fd;
}

static void stamp(enum level level, struct buf *line)
{
    static const char *const tags[] = {[LEVEL_INFO] = "INFO",
                                       [LEVEL_WARN] = "WARN",
                                       [LEVEL_ERROR] = "ERRO",
                                       [LEVEL_CRITICAL] = "CRIT"};
    uint64_t now = wall_clock_ms();
    struct tm local;
    char time[32];
    strftime(time, sizeof time, "%Y-%m-%d %H:%M:%S",
             localtime_r(&(time_t){(time_t)(now / 1000)}, &local));
    buf_printf(line, "%s,%03d %s ", time, (int)(now % 1000), tags[level]);
}

void main_log_write(const struct site *site, enum level level, const char *text)
{
    struct buf line = {0};
    stamp(level, &line);
    size_t start = line.length;
    text_plain(&line, text, strlen(text));
    buf_putc(&line, '\n');

    struct log_place place = log_find(site, NULL, "");
    if (place.path && is_wanted(site, level))
        write_file(site, place.path, &line);
    free(place.path);
    if (!is_set(site, "is_stand_in")) {
        /* Coppice tells of processes in its own words, and only this knows of listeners. */
        if (level >= LEVEL_ERROR || strstr(text, "the eventlistener protocol"))
            dprintf(STDERR_FILENO, "coppice: %s", buf_text(&line) + start);
    } else if (is_wanted(site, level)) {
        bool is_shown = is_set(site, "nodaemon") && !is_set(site, "silent");
        int named = stream_named(site);
        if (is_shown)
            (void)!write(STDOUT_FILENO, line.data, line.length);
        if (named >= 0 && !(is_shown && named == STDOUT_FILENO))
            (void)!write(named, line.data, line.length);
    }
    buf_free(&line);
}
