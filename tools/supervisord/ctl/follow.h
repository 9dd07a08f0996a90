/* Logs as they grow. */
#ifndef SUPERVISORD_CTL_FOLLOW_H
#define SUPERVISORD_CTL_FOLLOW_H

#include "supervisord/ctl/verbs.h"

enum { FOLLOW_PATHS_MAX = 2 };

/* Takes a line of stdin, with its newline. Returns whether to go on. */
typedef bool line_handler(struct session *session, const char *name, const char *line);

/*
 * Prints what comes from paths such as /mainlogtail, until Ctrl-C or their end. With `on_line`,
 * which is given `name`, the end of stdin counts in place of theirs. True after Ctrl-C.
 */
bool follow(struct session *session, const word_list *paths, line_handler *on_line,
            const char *name);

#endif
