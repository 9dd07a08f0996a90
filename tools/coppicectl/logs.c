/* The verbs that show workers' output: logs, and tail for those who come from supervisorctl. */
#include <inttypes.h>
#include <string.h>

#include "base/quantity.h"
#include "base/screen.h"
#include "base/text.h"
#include "client/output.h"
#include "coppicectl/exchange.h"

enum { TAIL_BYTES_DEFAULT = 1600, ALL_LINES = INT_MAX };

struct reader {
    bool json, shows_times;
    int name_width;              /* 0: lines carry no name */
    const char *unwanted_stream; /* or null */
    struct buf text;             /* made, and not yet printed */
    size_t tail_bytes;           /* how much of the recent lines to print, once all have come */
    json_t *open_item;           /* the unfinished line that `open_line` shows, or null */
    struct buf open_line;
};

static void draw_line(const struct reader *reader, const json_t *item, const json_t *first,
                      struct buf *out)
{
    if (reader->shows_times)
        buf_printf(out, "%s ", clock_text(reply_number(first, "time_ms"), true).text);
    if (reader->name_width) {
        const char *name = reply_text(item, "name");
        text_plain(out, name, strlen(name));
        int padding = reader->name_width - (int)strlen(name);
        buf_printf(out, "%*s | ", padding > 0 ? padding : 0, "");
    }
    const json_t *text = json_object_get(item, "text");
    (uses_colour() ? text_coloured : text_plain)(out, json_string_value(text),
                                                 json_string_length(text));
}

static void end_line(struct reader *reader)
{
    if (reader->open_item)
        buf_putc(&reader->text, '\n');
    json_decref(reader->open_item);
    reader->open_item = NULL;
    buf_free(&reader->open_line);
}

static bool goes_on_with(const json_t *open, const json_t *item)
{
    return open && strcmp(reply_text(open, "name"), reply_text(item, "name")) == 0 &&
           strcmp(reply_text(open, "stream"), reply_text(item, "stream")) == 0;
}

static void append_line(struct reader *reader, json_t *item)
{
    if (!goes_on_with(reader->open_item, item)) {
        end_line(reader);
        reader->open_item = json_incref(item);
    }
    struct buf line = {0};
    draw_line(reader, item, reader->open_item, &line);
    screen_update(&reader->text, &reader->open_line, &line, uses_colour());
    buf_free(&reader->open_line);
    reader->open_line = line;
    if (strcmp(reply_text(item, "kind"), "unfinished") != 0)
        end_line(reader);
}

static void take_item(void *context, json_t *item)
{
    struct reader *reader = context;
    const char *kind = reply_text(item, "kind");
    if (strcmp(kind, "sources") == 0) {
        if (!json_is_true(json_object_get(item, "one_worker")))
            reader->name_width = (int)reply_number(item, "longest_name");
    } else if (strcmp(kind, "present") == 0) {
        if (reader->text.length > reader->tail_bytes)
            buf_consume(&reader->text, reader->text.length - reader->tail_bytes);
        reader->tail_bytes = 0;
    } else if (reader->json) {
        print_json(item);
    } else if (strcmp(kind, "lost") == 0) {
        complain(OUTCOME_DONE, "fell behind and missed %" PRId64 " lines",
                 reply_number(item, "count"));
    } else if (!reader->unwanted_stream ||
               strcmp(reply_text(item, "stream"), reader->unwanted_stream) != 0) {
        append_line(reader, item);
    }
    if (!reader->tail_bytes) {
        fputs(buf_text(&reader->text), stdout);
        buf_clear(&reader->text);
    }
}

static int read_logs(struct invocation *invocation, struct reader *reader, json_t *request)
{
    bool follows = invocation_option(invocation, "follow");
    if (follows)
        invocation->client.patience_ms = 0;
    json_object_set_new(request, "follow", json_boolean(follows));
    int outcome = invocation_ask(
        invocation, request,
        (struct exchange){.on_item = take_item, .context = reader, .ends_at_timeout = follows});
    end_line(reader);
    fputs(buf_text(&reader->text), stdout);
    buf_free(&reader->text);
    return outcome;
}

static int run_logs(struct invocation *invocation)
{
    const char *lines = invocation_option(invocation, "lines");
    uint64_t count = ALL_LINES;
    if (lines && strcmp(lines, "all") != 0 && !parse_count(lines, &count))
        return complain(OUTCOME_USAGE, "--lines takes a number or `all`, not \"%s\"", lines);
    json_t *request = invocation_request(invocation, "logs", 0);
    if (lines)
        json_object_set_new(request, "lines",
                            json_integer(count < ALL_LINES ? (int)count : ALL_LINES));
    struct reader reader = {.json = invocation->json,
                            .shows_times = invocation_option(invocation, "timestamps")};
    return read_logs(invocation, &reader, request);
}

static int run_tail(struct invocation *invocation)
{
    int first = invocation->arguments[0][0] == '-', rest = invocation->argument_count - first;
    uint64_t bytes = TAIL_BYTES_DEFAULT;
    const char *stream = rest == 2 ? invocation->arguments[first + 1] : "stdout";
    bool wants_stderr = strcmp(stream, "stderr") == 0;
    if ((first && !parse_count(invocation->arguments[0] + 1, &bytes)) || rest < 1 || rest > 2 ||
        (!wants_stderr && strcmp(stream, "stdout") != 0))
        return complain(OUTCOME_USAGE, "usage: coppicectl tail %s", invocation->verb->arguments);
    struct reader reader = {.unwanted_stream = wants_stderr ? "stdout" : "stderr",
                            .tail_bytes = (size_t)bytes};
    return read_logs(invocation, &reader,
                     json_pack("{ss s[o] si}", "verb", "logs", "names",
                               json_from_text(invocation->arguments[first]), "lines",
                               bytes ? ALL_LINES : 0));
}

static const struct verb verbs[] = {
    {.name = "logs",
     .arguments = "[NAME...]",
     .max_arguments = ANY_NUMBER,
     .traits = VERB_ONLY_READS | VERB_REPORTS | VERB_IS_QUICK,
     .summary = "Show workers' recent output, or follow it",
     .help = "The lines come from Coppice's memory, wherever the log goes. Each carries its\n"
             "worker's name, unless one worker was named. A follower that falls behind is told\n"
             "how many lines it missed. With --follow, --timeout is how long to follow.\n",
     .options = {{"follow", 'f', NULL, "go on to show lines as they come"},
                 {"lines", 'n', "N", "show the last N lines, or `all` (default 20)"},
                 {"timestamps", 0, NULL, "show when each line was written"}},
     .run = run_logs},
    {.name = "tail",
     .arguments = "[-BYTES] NAME [stdout|stderr]",
     .min_arguments = 1,
     .max_arguments = 3,
     .traits = VERB_ONLY_READS | VERB_IS_QUICK,
     .summary = "Show the end of a worker's output, as supervisorctl does",
     .help = "Shows the last 1600 bytes unless told otherwise. Where a worker's two streams\n"
             "share a log, either word shows both.\n",
     .options = {{"follow", 'f', NULL, "go on to show lines as they come"}},
     .run = run_tail},
};

VERB_AREA(12, "Inspecting", "docs/coppicectl.md", verbs)
