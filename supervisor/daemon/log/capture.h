/* The pipes of each launch, and when to read them. */
#ifndef DAEMON_LOG_CAPTURE_H
#define DAEMON_LOG_CAPTURE_H

#include "daemon/log/source.h"

struct captures {
    uv_loop_t *loop;
    struct table by_launch;
    struct table unadopted; /* see parting.c */
    struct list readable;   /* pipes that wait for their turn */
    struct list unshown;    /* unfinished lines, the soonest due first */
    size_t unfinished_bytes;
    struct list impatient; /* paused pipes of launches that are stopping */
    uint64_t recheck_at;
    unsigned grown_pipes;
    output_listener *listener;
    void *listener_context;
};

void captures_init(struct captures *captures, uv_loop_t *loop);
/* Reads what is left in every pipe, and closes it. */
void captures_close(struct captures *captures);
/* Call it before each sleep. Returns when to call again, or UINT64_MAX. */
uint64_t captures_run(struct captures *captures, uint64_t now);
/* Call it after each sleep. Reads some of the pipes that are ready. */
void captures_read(struct captures *captures);

/* Makes the pipes for a launch. On success `ends` are its to write, and `readers` ours to read. */
int capture_make_pipes(const struct source *source, const struct capture_request *request,
                       struct capture_ends *ends, struct capture_ends *readers);
/* Starts to read the pipes, which it takes over even if it fails. */
int captures_add(struct captures *captures, struct source *source,
                 const struct capture_request *request, struct capture_ends readers);
/* From now on a stalled log does not hold the launch up. */
void captures_note_stopping(struct captures *captures, uint64_t launch);
void captures_catch_up(struct captures *captures, uint64_t launch);
void captures_prompt(struct captures *captures, uint64_t launch, struct buf *out);
struct terminal_modes captures_terminal_modes(struct captures *captures, uint64_t launch);
/* Has the keeper hold the reading end of a stream, with the modes of its terminal. */
void capture_keep_reader(int fd, uint64_t launch, enum log_stream stream, uint16_t modes);
/* Reads on from those that an earlier supervisor left for the launch, if any. */
void captures_adopt(struct captures *captures, struct source *source,
                    const struct capture_request *request);
void captures_inject(struct captures *captures, struct source *source, uint64_t launch,
                     const char *text, size_t length);
bool captures_hold(struct captures *captures, uint64_t launch,
                   void (*on_resume)(void *context, uint64_t launch), void *context);

#endif
