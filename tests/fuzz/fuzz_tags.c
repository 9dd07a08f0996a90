/* The `json` and `tagged` protocols. In an input, @ stands for the tag of the message held. */
#include "base/hash.h"
#include "base/text.h"
#include "daemon/messages/tags.h"
#include "fuzz/fuzz.h"

enum { HELD = 7, ANSWERED = 6 };

static bool is_held(void *owner, uint64_t id)
{
    (void)owner;
    return id == HELD;
}

static bool same(struct bytes a, struct bytes b)
{
    return a.size == b.size && (a.size == 0 || memcmp(a.data, b.data, a.size) == 0);
}

static struct bytes request(const struct tags *tags, uint64_t id, struct bytes body,
                            struct buf *out)
{
    tags_write(tags, id, body, out);
    REQUIRE(bytes_before(bytes_in(out), '\n').size == out->length - 1);
    return (struct bytes){out->data, out->length - 1};
}

/* A request is a reply too, so it must come back whole, and only while it is held. */
static void check_round_trip(struct tags *tags, struct bytes noise, struct bytes body)
{
    struct buf line = {0};
    struct tagged_reply reply;
    REQUIRE(!tags_find(tags, request(tags, ANSWERED, body, &line), &reply));
    buf_clear(&line);
    buf_append(&line, noise.data, noise.size);
    REQUIRE(tags_find(tags, request(tags, HELD, body, &line), &reply));
    REQUIRE(reply.id == HELD && !reply.fault && same(reply.body, body));
    REQUIRE(same(reply.before, noise) && reply.after.size == 0);
    buf_free(&line);
}

static void check_output(struct tags *tags, struct bytes input)
{
    struct tags plain = *tags;
    plain.protocol = PROTOCOL_TAGGED;
    struct buf tag = {0}, line = {0};
    tags_write(&plain, HELD, (struct bytes){0}, &tag);
    for (size_t i = 0; i < input.size; i++)
        buf_append(&line, input.data[i] == '@' ? tag.data : input.data + i,
                   input.data[i] == '@' ? TAG_DIGITS : 1);
    struct bytes exact = {exact_copy(bytes_in(&line)), line.length};
    struct tagged_reply reply;
    tags_are_in(tags, exact);
    if (tags_find(tags, exact, &reply)) {
        REQUIRE(reply.id == HELD && bytes_before(input, '@').size < input.size);
        REQUIRE(reply.before.size + TAG_DIGITS + reply.after.size <= exact.size);
    }
    free((char *)exact.data);
    buf_free(&line);
    buf_free(&tag);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct bytes input = {(const char *)data, size};
    for (enum protocol protocol = PROTOCOL_TAGGED; protocol <= PROTOCOL_JSON; protocol++) {
        struct tags tags = {.protocol = protocol, .is_held = is_held};
        /* By the input, or the fuzzer would learn the tag. */
        tags_scramble(&tags, hash_bytes(data, size));
        for (struct bytes rest = input; rest.size > 0;)
            check_output(&tags, cut(&rest, "\n"));
        struct bytes line = bytes_before(input, '\n');
        if (protocol == PROTOCOL_TAGGED)
            check_round_trip(&tags, line, line);
        else if (text_is_utf8(input.data, input.size))
            check_round_trip(&tags, bytes_before(line, '{'), input);
        buf_free(&tags.body);
    }
    return 0;
}
