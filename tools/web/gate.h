/* Who may ask: the Host that a request must name, and the token that it must carry. */
#ifndef WEB_GATE_H
#define WEB_GATE_H

#include <stdbool.h>

#include "base/buf.h"
#include "base/vec.h"

enum { TOKEN_SIZE_MIN = 16, TOKEN_SIZE_MAX = 256 };

struct gate {
    bool is_exposed;                /* it listens on more than loopback */
    VEC(const char *) hosts;        /* names to answer to, besides localhost */
    char token[TOKEN_SIZE_MAX + 1]; /* padded with zeros; empty if none is needed */
};

/* Each leaves out a BOM and white space around the token. `error` never quotes it. */
bool gate_set_token(struct gate *gate, const char *text, struct buf *error);
bool gate_read_token(struct gate *gate, const char *path, struct buf *error);

/* `header` is a Host header, with or without a port. */
bool gate_knows_host(const struct gate *gate, const char *header);
/* Takes the same time however much of the token is right. */
bool gate_accepts_token(const struct gate *gate, const char *given);

#endif
