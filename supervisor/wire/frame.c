#include "wire/frame.h"

#include <endian.h>
#include <stdbool.h>
#include <string.h>

enum { VERSION_AT = 4, TYPE_AT = 5 };

enum frame_status frame_parse(const char *bytes, size_t length, size_t max_payload,
                              struct frame *frame)
{
    if (length < FRAME_HEADER_SIZE)
        return FRAME_PARTIAL;
    if (bytes[VERSION_AT] != WIRE_VERSION)
        return FRAME_OTHER_VERSION;
    uint32_t size;
    memcpy(&size, bytes, sizeof size);
    size = le32toh(size);
    if (size > max_payload)
        return FRAME_TOO_LARGE;
    if (length - FRAME_HEADER_SIZE < size)
        return FRAME_PARTIAL;
    *frame = (struct frame){(uint8_t)bytes[TYPE_AT], bytes + FRAME_HEADER_SIZE, size};
    return FRAME_WHOLE;
}

uint8_t frame_peek_type(const char *bytes, size_t length)
{
    bool is_known = length >= FRAME_HEADER_SIZE && bytes[VERSION_AT] == WIRE_VERSION;
    return is_known ? (uint8_t)bytes[TYPE_AT] : 0;
}

char *frame_append_blank(struct buf *out, uint8_t type, size_t size)
{
    char *header = buf_reserve(out, FRAME_HEADER_SIZE + size);
    uint32_t encoded = htole32((uint32_t)size);
    memcpy(header, &encoded, sizeof encoded);
    header[VERSION_AT] = WIRE_VERSION;
    header[TYPE_AT] = (char)type;
    buf_commit(out, FRAME_HEADER_SIZE + size);
    return header + FRAME_HEADER_SIZE;
}

void frame_append(struct buf *out, uint8_t type, const void *payload, size_t size)
{
    char *blank = frame_append_blank(out, type, size);
    if (size)
        memcpy(blank, payload, size);
}

void frame_extend(struct buf *out, size_t start)
{
    uint32_t encoded = htole32((uint32_t)(out->length - start - FRAME_HEADER_SIZE));
    memcpy(out->data + start, &encoded, sizeof encoded);
}
