/*
 * Writes each incident's ends to the state directory, and has those that earlier supervisors wrote.
 * Only the exit waits for the disk, and not for long.
 */
#ifndef DAEMON_CONTROL_PAST_H
#define DAEMON_CONTROL_PAST_H

#include "daemon/control/verbs.h"

/* Sets `control->past`, and later fills `control->remembered`. */
void past_open(struct control *control);
void past_close(struct past *past);

/* As request_stream(), but it first allows the file a moment to be read. */
void past_stream(struct responder *responder, void (*produce)(void *state));

#endif
