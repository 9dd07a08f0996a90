/* One request to supervisord's server, on a connection of its own. */
#ifndef SUPERVISORD_CTL_HTTP_H
#define SUPERVISORD_CTL_HTTP_H

#include <http_parser.h>

#include "base/bytes.h"
#include "supervisord/ctl/settings.h"

struct request {
    int fd;
    int error;  /* an errno */
    int status; /* 0 until the head has come */
    bool is_over;
    struct buf body; /* what has come, and has not been taken */
    http_parser parser;
};

/* A POST if there is a `document`, and otherwise a GET. A failure leaves it over. */
void request_send(struct request *request, const struct ctl_settings *settings, const char *path,
                  const struct buf *document);
/* Waits for some more of the answer. */
void request_read(struct request *request);
void request_close(struct request *request);

#endif
