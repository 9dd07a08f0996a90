/* Frames and messages, as the daemon, the library and the tools all parse them. */
#include "fuzz/fuzz.h"
#include "wire/message.h"

static void check_same(struct buf *written, const char *original, size_t size)
{
    REQUIRE(written->length == size && !memcmp(written->data, original, size));
    buf_free(written);
}

static void check_frame(const char *start, const struct frame *frame)
{
    size_t size = FRAME_HEADER_SIZE + frame->size;
    REQUIRE(frame_parse(start, size - 1, MESSAGE_MAX_PAYLOAD, &(struct frame){0}) == FRAME_PARTIAL);
    REQUIRE(frame_peek_type(start, size) == frame->type);
    struct buf written = {0};
    frame_append(&written, frame->type, frame->payload, frame->size);
    check_same(&written, start, size);

    struct wire_message message;
    if (!message_parse(frame, &message))
        return;
    REQUIRE(message.name.size <= MESSAGE_MAX_NAME);
    REQUIRE(message_key(&message).size <= message.key.size + message.body.size);
    message_append(&written, &message);
    check_same(&written, start, size);

    struct message_room room;
    if (message_room_parse(message.body, &room)) {
        message_room_append(&written, &room);
        check_same(&written, message.body.data, message.body.size);
    }
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct buf input = {0};
    unescape(&input, (struct bytes){(const char *)data, size});
    char *bytes = exact_copy(bytes_in(&input));
    struct frame frame;
    for (size_t at = 0;
         frame_parse(bytes + at, input.length - at, MESSAGE_MAX_PAYLOAD, &frame) == FRAME_WHOLE;
         at += FRAME_HEADER_SIZE + frame.size)
        check_frame(bytes + at, &frame);
    free(bytes);
    buf_free(&input);
    return 0;
}
