/* supervisord's own log, with the lines that scripts wait for. */
#ifndef SUPERVISORD_SERVER_MAIN_LOG_H
#define SUPERVISORD_SERVER_MAIN_LOG_H

#include "supervisord/site.h"

/* Makes the file, if there is to be one. False, with the reason, if it cannot be written. */
bool main_log_check(const struct site *site, struct buf *error);
/* The file is opened for each line, so it may be moved or emptied at any time. */
void main_log_write(const struct site *site, enum level level, const char *text);

#endif
