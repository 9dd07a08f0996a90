#include "daemon/messages/tags.h"

#include "base/hash.h"
#include "base/text.h"
#include "wire/json_text.h"

#define FIRST_TAG UINT64_C(1000000000000000)
#define TAG_MASK ((UINT64_C(1) << 52) - 1)

/* Braces in a line that turn out to open no JSON. Each may cost a pass over the rest. */
enum { MOST_FALSE_STARTS = 16 };

void tags_scramble(struct tags *tags, uint64_t seed)
{
    tags->offset = hash_mix(seed);
    tags->factor = tags->inverse = hash_mix(~seed) | 1;
    /* Newton's method: each step doubles the bits that are right, from 3. */
    for (int step = 0; step < 5; step++)
        tags->inverse *= 2 - tags->factor * tags->inverse;
}

static void write_tag(const struct tags *tags, uint64_t id, struct buf *out)
{
    uint64_t tag = FIRST_TAG + ((id * tags->factor + tags->offset) & TAG_MASK);
    char *digits = buf_reserve(out, TAG_DIGITS);
    for (int i = TAG_DIGITS - 1; i >= 0; i--, tag /= 10)
        digits[i] = (char)('0' + tag % 10);
    buf_commit(out, TAG_DIGITS);
}

void tags_write(const struct tags *tags, uint64_t id, struct bytes body, struct buf *out)
{
    if (tags->protocol == PROTOCOL_TAGGED) {
        write_tag(tags, id, out);
        buf_putc(out, '\t');
        buf_append_line(out, body);
        return;
    }
    buf_puts(out, "{\"id\":\"");
    write_tag(tags, id, out);
    buf_puts(out, "\",\"body\":");
    text_json(out, body.data, body.size);
    buf_puts(out, "}\n");
}

/* ---- Reading ---- */

static struct bytes slice(struct bytes line, size_t start, size_t end)
{
    return (struct bytes){line.data + start, end - start};
}

/* The place of the next `byte` from `start` on, or the line's size. */
static size_t next(struct bytes line, size_t start, char byte)
{
    return start + bytes_before(slice(line, start, line.size), byte).size;
}

/* These two give 0 unless it is the tag of a message that is held. */

static uint64_t id_of(const struct tags *tags, uint64_t tag)
{
    uint64_t id = ((tag - FIRST_TAG - tags->offset) * tags->inverse) & TAG_MASK;
    return tag - FIRST_TAG <= TAG_MASK && tags->is_held(tags->owner, id) ? id : 0;
}

static uint64_t id_ending_at(const struct tags *tags, struct bytes line, size_t end)
{
    if (end < TAG_DIGITS)
        return 0;
    uint64_t tag = 0;
    for (size_t at = end - TAG_DIGITS; at < end; at++) {
        if (line.data[at] < '0' || line.data[at] > '9')
            return 0;
        tag = 10 * tag + (uint64_t)(line.data[at] - '0');
    }
    return id_of(tags, tag);
}

static bool find_tagged(const struct tags *tags, struct bytes line, struct tagged_reply *reply)
{
    for (size_t tab = 0; tab < line.size && (tab = next(line, tab, '\t')) < line.size; tab++) {
        bool is_refusal = tab > 0 && line.data[tab - 1] == '!';
        uint64_t id = id_ending_at(tags, line, tab - is_refusal);
        if (!id)
            continue;
        *reply = (struct tagged_reply){.id = id,
                                       .fault = is_refusal ? FAULT_REFUSED : FAULT_NONE,
                                       .body = slice(line, tab + 1, line.size),
                                       .before = slice(line, 0, tab - is_refusal - TAG_DIGITS)};
        return true;
    }
    return false;
}

static uint64_t first_quoted_id(const struct tags *tags, struct bytes line)
{
    uint64_t id = 0;
    for (size_t at = 0; !id && at < line.size && (at = next(line, at, '"')) < line.size; at++)
        id = id_ending_at(tags, line, at);
    return id;
}

bool tags_are_in(const struct tags *tags, struct bytes line)
{
    return tags->protocol == PROTOCOL_TAGGED ? find_tagged(tags, line, &(struct tagged_reply){0})
                                             : first_quoted_id(tags, line) != 0;
}

static struct bytes text_of(const json_t *string)
{
    return (struct bytes){json_string_value(string), json_string_length(string)};
}

/* A string is its text. Anything else stays JSON, in the fewest digits that change no number. */
static void append_value(struct buf *out, const json_t *value)
{
    if (json_is_string(value)) {
        buf_append(out, json_string_value(value), json_string_length(value));
        return;
    }
    buf_append_json(out, value);
    json_t *again = json_loadb(out->data, out->length, JSON_DECODE_ANY | JSON_ALLOW_NUL, NULL);
    char *exact =
        json_equal(again, value) ? NULL : json_dumps(value, JSON_COMPACT | JSON_ENCODE_ANY);
    if (exact) {
        buf_clear(out);
        buf_puts(out, exact);
    }
    free(exact);
    json_decref(again);
}

static bool read_object(struct tags *tags, const json_t *object, struct tagged_reply *reply)
{
    const json_t *tag = json_object_get(object, "id"), *body = json_object_get(object, "body");
    const json_t *error = json_object_get(object, "error");
    reply->id = text_of(tag).size == TAG_DIGITS ? id_ending_at(tags, text_of(tag), TAG_DIGITS)
                                                : id_of(tags, (uint64_t)json_integer_value(tag));
    /* Many encoders write every field of a struct, so beside a body these mean no error. */
    bool is_blank = json_is_null(error) || json_is_false(error) ||
                    (json_is_string(error) && json_string_length(error) == 0);
    bool has_failed = error && !(body && is_blank);
    if (!reply->id || (!body && !error))
        return false;
    buf_clear(&tags->body);
    if (has_failed && is_blank)
        buf_puts(&tags->body, "the routee gave neither a body nor a reason");
    else
        append_value(&tags->body, has_failed ? error : body);
    reply->fault = has_failed ? FAULT_REFUSED : FAULT_NONE;
    reply->body = bytes_in(&tags->body);
    return true;
}

/* What was surely meant as a reply fails its message, which would otherwise wait for ever. */
static bool read_garbled(struct tags *tags, struct bytes line, const json_error_t *error,
                         struct tagged_reply *reply)
{
    line = bytes_without_cr(line);
    uint64_t id = line.data[line.size - 1] == '}' ? first_quoted_id(tags, line) : 0;
    buf_clear(&tags->body);
    buf_printf(&tags->body, "the routee's reply is not valid JSON: %s", error->text);
    *reply = (struct tagged_reply){id, FAULT_INVALID, bytes_in(&tags->body), .after = {0}};
    return id != 0;
}

static bool may_open_object(struct bytes line, size_t brace)
{
    size_t at = brace + 1;
    while (at < line.size && (line.data[at] == ' ' || line.data[at] == '\t'))
        at++;
    return at < line.size && line.data[at] == '"';
}

/* A whole object that is no reply is passed over, so a log record may have a request inside. */
static bool find_json(struct tags *tags, struct bytes line, struct tagged_reply *reply)
{
    json_error_t error, at_start = {0};
    size_t false_starts = 0;
    for (size_t at = next(line, 0, '{'); at < line.size && false_starts < MOST_FALSE_STARTS;) {
        size_t end = at + 1;
        if (may_open_object(line, at)) {
            json_t *object = json_loadb(line.data + at, line.size - at,
                                        JSON_DISABLE_EOF_CHECK | JSON_ALLOW_NUL, &error);
            bool is_reply = object && read_object(tags, object, reply);
            if (object)
                end = at + (size_t)error.position;
            else if (false_starts++ == 0 && at == 0)
                at_start = error;
            json_decref(object);
            if (is_reply) {
                reply->before = slice(line, 0, at);
                reply->after = bytes_without_cr(slice(line, end, line.size));
                return true;
            }
        }
        at = next(line, end, '{');
    }
    return *at_start.text && read_garbled(tags, line, &at_start, reply);
}

bool tags_find(struct tags *tags, struct bytes line, struct tagged_reply *reply)
{
    if (tags->protocol == PROTOCOL_TAGGED)
        return find_tagged(tags, line, reply);
    return line.size > 0 && memmem(line.data, line.size, "\"id\"", 4) &&
           find_json(tags, line, reply);
}
