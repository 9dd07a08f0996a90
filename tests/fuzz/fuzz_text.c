/* A worker's bytes as text, and in each log format. */
#include <jansson.h>

#include "base/text.h"
#include "daemon/log/format.h"
#include "fuzz/fuzz.h"

static bool is_same(const struct buf *a, struct bytes b)
{
    return a->length == b.size && (!b.size || !memcmp(a->data, b.data, b.size));
}

static void check_utf8(struct bytes input)
{
    json_t *by_jansson = json_stringn(input.data, input.size);
    REQUIRE(text_is_utf8(input.data, input.size) == !!by_jansson);
    struct buf valid = {0};
    text_utf8(&valid, input.data, input.size);
    REQUIRE(text_is_utf8(valid.data, valid.length));
    REQUIRE(is_same(&valid, input) == !!by_jansson);

    size_t limit = input.size / 2, fit = text_fit(input.data, input.size, limit);
    REQUIRE(fit <= limit && limit - fit < 4);
    REQUIRE(!by_jansson || text_is_utf8(input.data, fit));
    buf_free(&valid);
    json_decref(by_jansson);
}

static void check_terminal(struct bytes input)
{
    struct buf plain = {0}, coloured = {0}, stripped = {0};
    text_plain(&plain, input.data, input.size);
    text_coloured(&coloured, input.data, input.size);
    REQUIRE(is_harmless(bytes_in(&plain), "\t"));
    REQUIRE(is_harmless(bytes_in(&coloured), "\t\x1b"));
    /* Any escape that is left is a colour, or it would now be spelled out. */
    text_plain(&stripped, buf_text(&coloured), coloured.length);
    REQUIRE(is_same(&stripped, bytes_in(&plain)));
    buf_free(&plain);
    buf_free(&coloured);
    buf_free(&stripped);
}

static void check_json(struct bytes written, struct bytes line)
{
    json_t *object = json_loadb(written.data, written.size, JSON_ALLOW_NUL, NULL);
    const json_t *message = json_object_get(object, "message");
    REQUIRE(json_is_string(message));
    struct buf valid = {0};
    text_utf8(&valid, line.data, line.size);
    REQUIRE(
        is_same(&valid, (struct bytes){json_string_value(message), json_string_length(message)}));
    buf_free(&valid);
    json_decref(object);
}

/* Each line in is one line out. */
static void check_format(struct bytes text, enum log_format format, enum display display)
{
    struct buf out = {0};
    format_lines(&out, &(struct lines){.text = text.data, .size = text.size},
                 &(struct line_style){.format = format, .display = display, .name = "web"});
    struct bytes rest = bytes_in(&out);
    while (text.size) {
        REQUIRE(rest.size);
        struct bytes line = cut(&text, "\n"), written = cut(&rest, "\n");
        if (format == LOG_JSON)
            check_json(written, line);
        else if (display == DISPLAY_NONE)
            REQUIRE(written.size >= line.size &&
                    !memcmp(written.data + written.size - line.size, line.data, line.size));
        if (format != LOG_JSON && display != DISPLAY_NONE)
            REQUIRE(is_harmless(written, display == DISPLAY_COLOUR ? "\t\x1b" : "\t"));
    }
    REQUIRE(!rest.size);
    buf_free(&out);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct buf text = {0};
    unescape(&text, (struct bytes){(const char *)data, size});
    char *bytes = exact_copy(bytes_in(&text));
    check_utf8((struct bytes){bytes, text.length});
    check_terminal((struct bytes){bytes, text.length});
    buf_putc(&text, '\n');
    for (enum log_format format = LOG_PREFIXED; format <= LOG_JSON; format++)
        for (enum display display = DISPLAY_NONE; display <= DISPLAY_COLOUR; display++)
            check_format(bytes_in(&text), format, display);
    free(bytes);
    buf_free(&text);
    return 0;
}
