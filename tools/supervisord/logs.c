#include "supervisord/logs.h"

#include <errno.h>
#include <fcntl.h>
#include <pwd.h>
#include <sys/fsuid.h>
#include <sys/stat.h>
#include <sys/sysmacros.h>
#include <unistd.h>

#include "os/logpath.h"
#include "supervisord/call.h"
#include "wire/json_text.h"

enum { READ_SIZE_MAX = 64 << 20, REMEMBERED_LINES = 10000, TRIES_IN_ROTATION = 4 };

static bool is_device(const char *path)
{
    return (!strncmp(path, "/dev/", 5) && strncmp(path, "/dev/shm/", 9) != 0) ||
           !strncmp(path, "/proc/", 6);
}

static bool is_null_device(const char *path)
{
    struct stat file;
    return stat(path, &file) == 0 && S_ISCHR(file.st_mode) && file.st_rdev == makedev(1, 3);
}

static char *setting_for(const struct process *process, const char *stream)
{
    struct record settings = record_in(process->settings);
    return record_text(&settings, strcmp(stream, "stderr") ? "stdout_logfile" : "stderr_logfile");
}

struct log_place log_find(const struct site *site, const struct process *process,
                          const char *stream)
{
    struct record place = process ? record_in(process->place) : site->config->daemon;
    struct bytes written = record_bytes(&place, process ? stream : "logfile");
    char *path = written.data ? config_path(site->config, written) : NULL;
    /* Ours may be /dev/null, but what a program wrote to /dev/stdout is remembered. */
    bool is_empty = path && (is_device(path) ? !strcmp(path, "/dev/null") : is_null_device(path));
    if (path && !is_empty && !is_device(path))
        return (struct log_place){LOG_IS_FILE, path};
    free(path);
    if (is_empty)
        return (struct log_place){LOG_IS_EMPTY, NULL};
    if (!process)
        return (struct log_place){written.data ? LOG_IS_DEVICE : LOG_IS_NONE, NULL};

    struct record settings = record_in(process->settings);
    bool is_errors = !strcmp(stream, "stderr");
    char *setting = setting_for(process, stream);
    bool is_none = (setting && (!strcasecmp(setting, "none") || !strcasecmp(setting, "off"))) ||
                   (is_errors && record_number(&settings, "redirect_stderr"));
    free(setting);
    return (struct log_place){is_none ? LOG_IS_NONE : LOG_IS_MEMORY, NULL};
}

int log_open(const struct site *site, const char *path, int flags)
{
    const struct passwd *user = geteuid() == 0 ? config_user(site->config) : NULL;
    if (user) {
        setfsgid(user->pw_gid);
        setfsuid(user->pw_uid);
    }
    mode_t mode = 0666 & ~(mode_t)record_number(&site->config->daemon, "umask");
    struct stat file;
    int fd = -ESTALE;
    for (int i = 0; i < TRIES_IN_ROTATION && fd == -ESTALE; i++)
        fd = logpath_open_with(path, flags & ~O_TRUNC, mode, &file);
    if (user) {
        setfsuid(0);
        setfsgid(getegid());
    }
    int error = fd < 0                                    ? -fd
                : !S_ISREG(file.st_mode)                  ? EINVAL
                : flags & O_TRUNC && ftruncate(fd, 0) < 0 ? errno
                                                          : 0;
    if (error && fd >= 0)
        close(fd);
    errno = error;
    return error ? -1 : fd;
}

json_t *log_request(const struct process *process, bool follows)
{
    return json_pack("{ss s[s] si sb}", "verb", "logs", "names", process->node, "lines",
                     REMEMBERED_LINES, "follow", follows);
}

void log_add_line(const json_t *item, const char *stream, uint64_t since_ms, struct buf *out)
{
    const char *own = reply_text(item, "stream");
    if (item_is(item, "line") && (!strcmp(own, stream) || !strcmp(own, "both")) &&
        (uint64_t)reply_number(item, "time_ms") > since_ms)
        buf_append_line(out, bytes_of(reply_text(item, "text")));
}

/* ---- Reading ---- */

struct log {
    int fd; /* or -1, and then it is `text` */
    struct buf text;
    int64_t size;
};

static struct answer lack_of_file(const struct site *site, const struct process *process,
                                  const char *stream)
{
    struct record place = process ? record_in(process->place) : site->config->daemon;
    char *as_written = record_text(&place, process ? stream : "logfile");
    struct answer fault = answer_fault(RPC_NO_FILE, as_written);
    free(as_written);
    return fault;
}

/* supervisord makes an AUTO log at once, and any other with the process. Coppice may be later. */
static bool is_made_by_now(const struct process *process, const char *stream)
{
    char *setting = setting_for(process, stream);
    bool is_auto = !setting || !strcasecmp(setting, "auto");
    free(setting);
    return is_auto || process->history.pid || process->history.stop_ms;
}

/* Gives the fault, if there is one. */
static struct answer open_log(const struct site *site, const struct process *process,
                              const char *stream, struct log *log)
{
    struct log_place place = log_find(site, process, stream);
    struct answer fault = {0};
    *log = (struct log){.fd = -1};
    switch (place.kind) {
    case LOG_IS_NONE:
        fault = answer_fault(RPC_NO_FILE, NULL);
        break;
    case LOG_IS_EMPTY:
        break;
    case LOG_IS_DEVICE:
        fault = answer_fault(RPC_FAILED, NULL);
        break;
    case LOG_IS_FILE:
        log->fd = log_open(site, place.path, O_RDONLY);
        if (log->fd < 0 && errno != ENOENT)
            fault = answer_fault(RPC_FAILED, NULL);
        else if (log->fd < 0 && !(process && is_made_by_now(process, stream)))
            fault = lack_of_file(site, process, stream);
        log->size = log->fd < 0 ? 0 : lseek(log->fd, 0, SEEK_END);
        break;
    case LOG_IS_MEMORY: {
        json_t *items = json_array();
        json_decref(site_ask(site, log_request(process, false), items, NULL));
        for (size_t i = 0; i < json_array_size(items); i++)
            log_add_line(json_array_get(items, i), stream, process->history.cleared_ms, &log->text);
        log->size = (int64_t)log->text.length;
        json_decref(items);
        break;
    }
    }
    free(place.path);
    return fault;
}

static void close_log(struct log *log)
{
    if (log->fd >= 0)
        close(log->fd);
    buf_free(&log->text);
}

static struct answer read_part(struct log *log, int64_t offset, int64_t length)
{
    length = length < log->size - offset ? length : log->size - offset;
    if (length <= 0)
        return answer_with(json_string(""));
    if (length > READ_SIZE_MAX)
        return answer_fault(RPC_FAILED, "that is more than the limit of 64 MB; give a length");
    if (log->fd < 0)
        return answer_with(json_from_bytes(log->text.data + offset, (size_t)length));
    ssize_t size = pread(log->fd, buf_reserve(&log->text, (size_t)length), (size_t)length, offset);
    return size < 0 ? answer_fault(RPC_FAILED, NULL)
                    : answer_with(json_from_bytes(log->text.data, (size_t)size));
}

static void read_log(struct call *call, const struct process *process, const char *stream)
{
    int64_t offset = call_number(call, process != NULL),
            length = call_number(call, 1 + (process != NULL));
    struct log log;
    call->answer = open_log(call->site, process, stream, &log);
    if (!call->answer.fault && (length < 0 || (offset < 0 && length)))
        call_fail(call, RPC_BAD_ARGUMENTS, NULL);
    if (offset < 0)
        offset = log.size + offset < 0 ? 0 : log.size + offset;
    if (!call->answer.fault)
        call->answer = read_part(&log, offset, length ? length : log.size);
    close_log(&log);
}

void read_main_log(struct call *call)
{
    read_log(call, NULL, "");
}

void read_stdout(struct call *call)
{
    const struct process *process = call_process(call);
    if (process)
        read_log(call, process, "stdout");
}

void read_stderr(struct call *call)
{
    const struct process *process = call_process(call);
    if (process)
        read_log(call, process, "stderr");
}

/* It gives the last `length` bytes, even those before `offset`, unless that is the end. */
static void tail_log(struct call *call, const char *stream)
{
    const struct process *process = call_process(call);
    if (!process)
        return;
    int64_t offset = call_number(call, 1), length = call_number(call, 2);
    struct log log;
    struct answer fault = open_log(call->site, process, stream, &log);
    json_decref(fault.value);
    bool overflows = !fault.fault && log.size > offset + length;
    if (!overflows && offset >= log.size)
        length = 0;
    call->answer = read_part(&log, log.size > length && length > 0 ? log.size - length : 0, length);
    if (!call->answer.fault)
        call->answer.value =
            json_pack("[o I b]", call->answer.value,
                      (json_int_t)(log.size < INT32_MAX ? log.size : INT32_MAX), overflows);
    close_log(&log);
}

void tail_stdout(struct call *call)
{
    tail_log(call, "stdout");
}

void tail_stderr(struct call *call)
{
    tail_log(call, "stderr");
}

/* ---- Clearing ---- */

/* Returns 0 or an errno. */
static int empty_log(const struct site *site, const struct process *process, const char *stream)
{
    struct log_place place = log_find(site, process, stream);
    int fd = place.kind == LOG_IS_FILE ? log_open(site, place.path, O_WRONLY | O_TRUNC) : -1;
    int error = fd >= 0 || place.kind == LOG_IS_EMPTY ? 0
                : place.kind == LOG_IS_FILE           ? errno
                                                      : ENOENT;
    if (fd >= 0)
        close(fd);
    free(place.path);
    return error;
}

void clear_main_log(struct call *call)
{
    int error = empty_log(call->site, NULL, "");
    if (error) {
        call_fail(call, error == ENOENT ? RPC_NO_FILE : RPC_FAILED, NULL);
        return;
    }
    site_log(call->site, LEVEL_INFO, "reopening log file");
    call->answer = answer_with(json_true());
}

static struct answer clear(const struct site *site, struct process *process, const char *name)
{
    int out = empty_log(site, process, "stdout"), err = empty_log(site, process, "stderr");
    process->history.cleared_ms = wall_clock_ms();
    bool has_failed = (out && out != ENOENT) || (err && err != ENOENT);
    return has_failed ? answer_fault(RPC_FAILED, name) : answer_with(json_true());
}

void clear_logs(struct call *call)
{
    struct process *process = call_process(call);
    if (process)
        call->answer = clear(call->site, process, call_text(call, 0));
}

void clear_all_logs(struct call *call)
{
    call->answer = answer_with(json_array());
    VEC_EACH (group, &call->site->config->groups) {
        VEC_EACH (process, &(*group)->processes) {
            char *name = process_full_name(process);
            json_array_append_new(call->answer.value, result_for(process->name, (*group)->name,
                                                                 clear(call->site, process, name)));
            free(name);
        }
    }
}
