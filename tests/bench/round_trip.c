/* round_trip NAME COUNT: calls NAME through $COPPICE_SOCKET, one message at a time. */
#include <unistd.h>

#include "bench/samples.h"
#include "wire/connect.h"
#include "wire/message.h"

enum { READ_SIZE = 4096 };

static void call(int fd, const struct buf *request, struct buf *in)
{
    if (write(fd, request->data, request->length) != (ssize_t)request->length)
        exit(1);
    struct frame frame;
    while (frame_parse(in->data, in->length, MESSAGE_MAX_PAYLOAD, &frame) != FRAME_WHOLE) {
        ssize_t size = read(fd, buf_reserve(in, READ_SIZE), READ_SIZE);
        if (size <= 0)
            exit(1);
        buf_commit(in, (size_t)size);
    }
    if (frame.type != MESSAGE_REPLY || frame.size != MESSAGE_HEADER_SIZE + MESSAGE_BYTES)
        exit(1);
    buf_clear(in);
}

int main(int argc, char **argv)
{
    if (argc != 3)
        return 2;
    struct buf request = {0}, in = {0};
    int fd = wire_connect(&(struct wire_target){0}, &in);
    if (fd < 0) {
        fprintf(stderr, "%s\n", buf_text(&in));
        buf_free(&in);
        return 1;
    }
    const char body[MESSAGE_BYTES] = {0};
    message_append(&request, &(struct wire_message){.type = MESSAGE_CALL,
                                                    .name = bytes_of(argv[1]),
                                                    .body = {body, sizeof body}});
    for (int i = 0; i < WARM_UP_MESSAGES; i++)
        call(fd, &request, &in);
    size_t count = strtoul(argv[2], NULL, 10);
    struct samples samples = samples_begin();
    for (size_t i = 0; i < count; i++) {
        call(fd, &request, &in);
        samples_take(&samples);
    }
    samples_report(&samples, count);
    buf_free(&request);
    buf_free(&in);
    return 0;
}
