/*
 * Everything on a control socket or a library worker's channel is a frame:
 *
 *     payload size (4 bytes, little-endian) | version (1) | type (1) | payload
 */
#ifndef WIRE_FRAME_H
#define WIRE_FRAME_H

#include <stddef.h>
#include <stdint.h>

#include "base/buf.h"

enum {
    WIRE_VERSION = 1,
    FRAME_HEADER_SIZE = 6,
    /* Types from here up belong to wire/message.h. */
    FRAME_FIRST_MESSAGE_TYPE = 16,
};

/* A control request gets any number of items and then one result. */
enum control_frame_type { FRAME_REQUEST = 1, FRAME_ITEM, FRAME_RESULT };

struct frame {
    uint8_t type;
    const char *payload; /* points into the parsed bytes */
    size_t size;
};

enum frame_status { FRAME_WHOLE, FRAME_PARTIAL, FRAME_TOO_LARGE, FRAME_OTHER_VERSION };

/* A whole frame takes FRAME_HEADER_SIZE + frame->size of the bytes. */
enum frame_status frame_parse(const char *bytes, size_t length, size_t max_payload,
                              struct frame *frame);

/* The type of the first frame, of any size. 0 if its header is partial or of another version. */
uint8_t frame_peek_type(const char *bytes, size_t length);

/* Appends a frame and returns its payload, for the caller to fill. */
char *frame_append_blank(struct buf *out, uint8_t type, size_t size);
void frame_append(struct buf *out, uint8_t type, const void *payload, size_t size);
/* Makes the frame that begins at `start` take in all that has been appended since. */
void frame_extend(struct buf *out, size_t start);

#endif
