/* The `tagged` and `json` protocols: lines that carry their message's id. Pure. */
#ifndef DAEMON_MESSAGES_TAGS_H
#define DAEMON_MESSAGES_TAGS_H

#include <stdint.h>

#include "base/bytes.h"
#include "base/fault.h"
#include "spec/spec.h"

/* A tag is a delivery's number, scrambled into 16 digits. Even a double holds it exactly. */
enum { TAG_DIGITS = 16 };

struct tags {
    enum protocol protocol;
    uint64_t offset, factor, inverse;
    /* Only the tag of a message that is held counts. */
    bool (*is_held)(void *owner, uint64_t id);
    void *owner;
    struct buf body; /* of the last reply, if that had to be decoded */
};

struct tagged_reply {
    uint64_t id;
    enum fault fault;
    struct bytes body;          /* lasts until the next search */
    struct bytes before, after; /* other output on its line */
};

void tags_scramble(struct tags *tags, uint64_t seed);
/* Under `json` the body must be UTF-8. */
void tags_write(const struct tags *tags, uint64_t id, struct bytes body, struct buf *out);
/* The first reply in a line. Its time is linear in the line's size. */
bool tags_find(struct tags *tags, struct bytes line, struct tagged_reply *reply);
/* Whether a line, which need not be whole, has a tag where a reply would. */
bool tags_are_in(const struct tags *tags, struct bytes line);

#endif
