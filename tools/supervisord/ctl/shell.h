/* What the user types. */
#ifndef SUPERVISORD_CTL_SHELL_H
#define SUPERVISORD_CTL_SHELL_H

#include "supervisord/ctl/session.h"

void run_shell(struct session *session);

/* A line to free, or null at the end of the input. */
char *ask(const char *prompt);
char *ask_quietly(const char *prompt);

#endif
