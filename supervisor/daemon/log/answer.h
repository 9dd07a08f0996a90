/* Some programs wait for their terminal to answer them, as irb does, though nobody is attached. */
#ifndef DAEMON_LOG_ANSWER_H
#define DAEMON_LOG_ANSWER_H

#include "base/bytes.h"

/* Answers the questions in `output`. The cursor is on the last row, after the unfinished `line`. */
void answer_as_terminal(int terminal, struct bytes output, struct bytes line);

#endif
