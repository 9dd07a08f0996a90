/* Turns a failed spawn into a cause and a remedy. */
#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "os/spawn.h"

static void explain_missing_interpreter(const char *path, struct buf *out)
{
    char line[256] = "";
    int fd = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    if (fd >= 0) {
        (void)!read(fd, line, sizeof line - 1);
        close(fd);
    }
    if (strncmp(line, "#!", 2) != 0) {
        buf_puts(out, "its dynamic loader is missing; it was built for another system");
        return;
    }
    const char *interpreter = line + 2 + strspn(line + 2, " \t");
    size_t length = strcspn(interpreter, " \t\r\n");
    if (interpreter[length] == '\r')
        buf_puts(out, "its #! line ends in a carriage return; save it with Unix line endings");
    else
        buf_printf(out, "its interpreter %.*s does not exist; install it, or change the #! line",
                   (int)length, interpreter);
}

static void explain_refusal(const struct spawn_request *request, const struct stat *file,
                            struct buf *out)
{
    if (file && S_ISDIR(file->st_mode))
        buf_puts(out, "it is a directory");
    else if (file && !(file->st_mode & (S_IXUSR | S_IXGRP | S_IXOTH)))
        buf_puts(out, "permission denied, as it is not executable; use chmod +x");
    else
        buf_printf(out, "permission denied%s%s; check its mode, its directories and its mount",
                   request->user ? " to user " : "", request->user ? request->user->name : "");
}

static void explain_exec(const struct spawn_request *request, const struct spawn_failure *failure,
                         struct buf *out)
{
    const char *program = failure->program[0] ? failure->program : request->argv[0];
    char *path =
        *program == '/' ? xstrdup(program) : xasprintf("%s/%s", request->directory, program);
    struct stat file;
    bool exists = stat(path, &file) == 0;

    buf_printf(out, "cannot run %s: ", program);
    if (!failure->program[0] && exists && S_ISREG(file.st_mode))
        buf_printf(out, "not found in PATH; write ./%s for the one in %s", program,
                   request->directory);
    else if (!failure->program[0])
        buf_puts(out, "not found in PATH; install it, or give its full path");
    else if (failure->error == ENOENT && exists)
        explain_missing_interpreter(path, out);
    else if (failure->error == ENOENT && *program != '/')
        buf_printf(out, "no such file in %s", request->directory);
    else if (failure->error == ENOENT)
        buf_puts(out, "no such file");
    else if (failure->error == EACCES)
        explain_refusal(request, exists ? &file : NULL, out);
    else if (failure->error == ENOEXEC)
        buf_puts(out, "not a program for this machine; a script must begin with a #! line");
    else
        buf_puts(out, strerror(failure->error));
    free(path);
}

bool is_shortage(int error)
{
    return error == EMFILE || error == ENFILE || error == ENOMEM || error == ENOBUFS ||
           error == ENOSPC;
}

const char *spawn_shortage_remedy(int error)
{
    if (error == EMFILE || error == ENFILE)
        return "; raise Coppice's limit on open files (ulimit -n)";
    return error == EAGAIN ? "; there are too many processes (ulimit -u, or the cgroup's pids.max)"
                           : "";
}

void spawn_explain(const struct spawn_request *request, const struct spawn_failure *failure,
                   struct buf *out)
{
    const char *cause = strerror(failure->error);
    switch (failure->step) {
    case STEP_CLONE:
    case STEP_DESCRIPTORS:
        buf_printf(out, "cannot make a process: %s%s", cause,
                   spawn_shortage_remedy(failure->error));
        break;
    case STEP_CGROUP:
        buf_printf(out, "cannot enter its cgroup: %s", cause);
        break;
    case STEP_FILE_LIMIT:
        buf_printf(out, "cannot set limit_nofile: %s; it is above Coppice's hard limit", cause);
        break;
    case STEP_CORE_LIMIT:
        buf_printf(out, "cannot set limit_core: %s; it is above Coppice's hard limit", cause);
        break;
    case STEP_NICE:
        buf_printf(out, "cannot set nice: %s; only root may go below Coppice's own value", cause);
        break;
    case STEP_CPUS:
        buf_printf(out, "cannot set cpus: %s; none of them is available here", cause);
        break;
    case STEP_USER:
        buf_printf(out, "cannot become user %s: %s; Coppice must run as root for that",
                   request->user->name, cause);
        break;
    case STEP_DIRECTORY:
        buf_printf(out, "cannot enter directory %s: %s", request->directory, cause);
        break;
    case STEP_EXEC:
        explain_exec(request, failure, out);
        break;
    }
}
