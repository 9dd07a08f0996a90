/* Where a log can be read. */
#ifndef SUPERVISORD_LOGS_H
#define SUPERVISORD_LOGS_H

#include "supervisord/site.h"

enum log_kind {
    LOG_IS_NONE,
    LOG_IS_FILE,
    LOG_IS_EMPTY,  /* it goes to /dev/null, by whatever name */
    LOG_IS_DEVICE, /* the main log goes to another, which cannot be read back */
    LOG_IS_MEMORY, /* it goes to a device or to Coppice's stdout, but Coppice remembers its end */
};

struct log_place {
    enum log_kind kind;
    char *path; /* of a file; the caller frees it */
};

/* `stream` is "stdout" or "stderr". With no process, it is the main log. */
struct log_place log_find(const struct site *site, const struct process *process,
                          const char *stream);
/*
 * Opens a regular file with the rights of the `user` of [supervisord], and by os/logpath.h's rules
 * for links. Gives -1 on failure, with an errno for logfile_explain().
 */
int log_open(const struct site *site, const char *path, int flags);
/* The request for a process's remembered lines, and a way to gather those of one stream. */
json_t *log_request(const struct process *process, bool follows);
void log_add_line(const json_t *item, const char *stream, uint64_t since_ms, struct buf *out);

#endif
