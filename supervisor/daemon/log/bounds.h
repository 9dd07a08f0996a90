/* The limits of docs/logs.md and docs/contributing/mechanisms.md. Sizes are in bytes. */
#ifndef DAEMON_LOG_BOUNDS_H
#define DAEMON_LOG_BOUNDS_H

enum {
    LONGEST_LINE = 1 << 20,      /* a longer one is split */
    TOTAL_UNFINISHED = 16 << 20, /* lines that lack their end; past it the longest is split */
    SHOW_UNFINISHED_MS = 750,

    SINK_QUEUE = 512 << 10,        /* waits for one log, beside what is being written to it */
    STREAM_SINK_QUEUE = 64 << 10,  /* the same for a pipe or terminal, which may be slow at exit */
    CROWDED_SINK_QUEUE = 32 << 10, /* the same while more than SINK_CROWD logs are busy */
    SINK_CROWD = 16,
    NOTICE_QUEUE = 1 << 20,      /* Coppice's own messages that wait for stderr */
    LOG_FILE_QUEUE = 64 << 20,   /* waits for a file that is no worker's log */
    WORKER_BACKLOG = 2 << 20,    /* one worker's output that could not be left in its pipe */
    TOTAL_BACKLOG = 64 << 20,    /* that of all workers */
    READ_AHEAD = 16 << 10,       /* the backlog at which a worker's writes start to wait */
    URGENT_READ_AHEAD = 1 << 20, /* the same while its ready line is due, or it is stopping */

    WORKER_RECENT = 128 << 10, /* recent lines of one worker */
    TOTAL_RECENT = 8 << 20,    /* shared equally, but LEAST_RECENT each */
    LEAST_RECENT = 1 << 10,
    LAST_WORDS = 4 << 10, /* kept of each ended launch, at most a quarter of the worker's share */
    LAST_LINES = 15,      /* the same in lines */
    WORKER_MARKS = 100,   /* of starts and ends */
    TOTAL_MARKS = 20000,  /* past it, a worker gains none beyond LEAST_MARKS */
    LEAST_MARKS = 3,

    MOST_WRITER_THREADS = 64,
    STALLED_AFTER_MS = 2000,   /* a stopping worker waits no longer for a log that takes nothing */
    FINAL_PATIENCE_MS = 10000, /* nor does a tree that ended by itself; its reader may buffer */
    FINAL_DIVERSION_MS = 500,
};

#endif
