/* Whether a request may be answered: it is not from another site's page, and has the password. */
#ifndef SUPERVISORD_SERVER_ADMISSION_H
#define SUPERVISORD_SERVER_ADMISSION_H

#include <microhttpd.h>

#include "base/record.h"

/* Gives MHD_HTTP_OK, or a status with its `reason`. `server` is its record in the manifest. */
unsigned admit(const struct record *server, struct MHD_Connection *connection, const char **reason);

#endif
