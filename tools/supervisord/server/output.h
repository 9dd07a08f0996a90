/* From a process's output to PROCESS_LOG and PROCESS_COMMUNICATION events. */
#ifndef SUPERVISORD_SERVER_OUTPUT_H
#define SUPERVISORD_SERVER_OUTPUT_H

#include "supervisord/server/listeners.h"

/* A zeroed one is empty. */
struct outputs {
    struct table by_node;
};

/* Takes an `output` item of the feed. */
void outputs_hear(struct outputs *outputs, struct listeners *listeners,
                  const struct process *process, const json_t *item);
/* The process has got a pid, or lost it. */
void outputs_forget(struct outputs *outputs, const struct process *process);
void outputs_free(struct outputs *outputs);

#endif
