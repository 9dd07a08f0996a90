#include "wire/message.h"

#include <endian.h>

enum { ID_AT = 0, CODE_AT = 8, NAME_SIZE_AT = 9, KEY_SIZE_AT = 11, ROOM_SIZE = 4 * 8 };

static uint64_t get_u64(const char *at)
{
    uint64_t value;
    memcpy(&value, at, sizeof value);
    return le64toh(value);
}

static size_t get_u16(const char *at)
{
    uint16_t value;
    memcpy(&value, at, sizeof value);
    return le16toh(value);
}

static void put_u64(char *at, uint64_t value)
{
    value = htole64(value);
    memcpy(at, &value, sizeof value);
}

static void put_u16(char *at, size_t size)
{
    uint16_t value = htole16((uint16_t)size);
    memcpy(at, &value, sizeof value);
}

static char *put_bytes(char *at, struct bytes bytes)
{
    if (bytes.size > 0)
        memcpy(at, bytes.data, bytes.size);
    return at + bytes.size;
}

bool message_parse(const struct frame *frame, struct wire_message *message)
{
    if (frame->type < MESSAGE_CALL || frame->type > MESSAGE_REPLIES ||
        frame->size < MESSAGE_HEADER_SIZE)
        return false;
    size_t name_size = get_u16(frame->payload + NAME_SIZE_AT);
    size_t key_size = get_u16(frame->payload + KEY_SIZE_AT);
    size_t rest = frame->size - MESSAGE_HEADER_SIZE;
    if (name_size > MESSAGE_MAX_NAME || name_size + key_size > rest ||
        rest - name_size - key_size > MESSAGE_MAX_BODY)
        return false;

    const char *name = frame->payload + MESSAGE_HEADER_SIZE;
    message->type = (enum message_type)frame->type;
    message->id = get_u64(frame->payload + ID_AT);
    message->code = (uint8_t)frame->payload[CODE_AT];
    message->name = (struct bytes){name, name_size};
    message->key = (struct bytes){name + name_size, key_size};
    message->body = (struct bytes){name + name_size + key_size, rest - name_size - key_size};
    return true;
}

void message_append(struct buf *out, const struct wire_message *message)
{
    size_t size = MESSAGE_HEADER_SIZE + message->name.size + message->key.size + message->body.size;
    char *payload = frame_append_blank(out, (uint8_t)message->type, size);
    put_u64(payload + ID_AT, message->id);
    payload[CODE_AT] = (char)message->code;
    put_u16(payload + NAME_SIZE_AT, message->name.size);
    put_u16(payload + KEY_SIZE_AT, message->key.size);
    char *at = put_bytes(payload + MESSAGE_HEADER_SIZE, message->name);
    put_bytes(put_bytes(at, message->key), message->body);
}

struct bytes message_key(const struct wire_message *message)
{
    return message->key.size > 0 ? message->key : bytes_before(message->body, '\t');
}

void message_room_append(struct buf *body, const struct message_room *room)
{
    const uint64_t fields[] = {room->slots, room->max_slots, room->held, room->queued};
    char *at = buf_reserve(body, ROOM_SIZE);
    for (size_t i = 0; i < COUNT_OF(fields); i++)
        put_u64(at + 8 * i, fields[i]);
    buf_commit(body, ROOM_SIZE);
}

bool message_room_parse(struct bytes body, struct message_room *room)
{
    if (body.size != ROOM_SIZE)
        return false;
    *room = (struct message_room){get_u64(body.data), get_u64(body.data + 8),
                                  get_u64(body.data + 16), get_u64(body.data + 24)};
    return true;
}
