/* A line on a terminal's stderr that shows how far a stream of messages has come. */
#ifndef CLI_PROGRESS_H
#define CLI_PROGRESS_H

#include <stdbool.h>
#include <stdint.h>

enum { PROGRESS_INTERVAL_MS = 100 };

struct progress {
    uint64_t done, failed;
    uint64_t done_bytes, total_bytes; /* of the input; the total is 0 if it is not known */
    uint64_t began_ms, drawn_ms;
    bool is_enabled, is_drawn;
};

/* It shows only if stderr is a terminal, and stdin is none. */
void progress_begin(struct progress *progress);
/* Draws it, if that is due. */
void progress_update(struct progress *progress);
void progress_erase(struct progress *progress);
/* Leaves the final figures on the screen. */
void progress_end(struct progress *progress);

#endif
