/* A connection to the daemon that never waits for an answer, so that keys always work. */
#ifndef COPPICECTL_TOP_LINE_H
#define COPPICECTL_TOP_LINE_H

#include "wire/client.h"

struct top;

struct hearer {
    void (*on_item)(struct top *top, json_t *item); /* borrows it; may be null */
    /* If the connection broke, the result's code is OUTCOME_NO_DAEMON. It may ask again. */
    void (*on_result)(struct top *top, const json_t *result);
};

struct line {
    struct client client;
    const struct hearer *hearer; /* null while nothing is asked */
};

#define NO_LINE ((struct line){.client.fd = -1})

/* Takes the reference to `request`. */
void line_ask(struct line *line, json_t *request, const struct hearer *hearer);
/* Call it when the descriptor is readable. It takes in one read's worth. */
void line_hear(struct line *line, struct top *top);
void line_close(struct line *line);

#endif
