#include "os/voice.h"

#include <jansson.h>

#include "base/clock.h"
#include "base/text.h"
#include "base/timestamp.h"

static bool is_json;

void voice_use_json(bool uses_json)
{
    is_json = uses_json;
}

static void put_record(struct buf *out, const char *message)
{
    struct buf time = {0};
    timestamp_put(&time, wall_clock_ms());
    json_t *record =
        json_pack("{ss ss ss}", "time", buf_text(&time), "name", "coppice", "message", message);
    char *text = json_dumps(record, JSON_COMPACT);
    buf_printf(out, "%s\n", text ? text : "{}");
    free(text);
    json_decref(record);
    buf_free(&time);
}

void voice_put(struct buf *out, const char *text)
{
    struct buf plain = {0};
    for (const char *line = text, *end; *line; line = end + (*end == '\n')) {
        end = strchrnul(line, '\n');
        buf_clear(&plain);
        text_plain(&plain, line, (size_t)(end - line));
        if (is_json)
            put_record(out, buf_text(&plain));
        else
            buf_printf(out, "coppice: %s\n", buf_text(&plain));
    }
    buf_free(&plain);
}
