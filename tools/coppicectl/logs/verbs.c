/* The verbs that show workers' output: logs, and tail for those who come from supervisorctl. */
#include <inttypes.h>
#include <string.h>

#include "base/quantity.h"
#include "base/screen.h"
#include "base/text.h"
#include "client/output.h"
#include "coppicectl/exchange.h"
#include "coppicectl/logs/archive.h"
#include "coppicectl/offline.h"

enum { LINES_DEFAULT = 20, TAIL_BYTES_DEFAULT = 1600, ALL_LINES = INT_MAX };

struct reader {
    struct query query;
    struct archive archive;
    bool is_live; /* all that is past has been shown */
    int outcome;
    bool json, shows_times, has_colours;
    int name_width; /* 0: lines carry no name */
    struct buf line, change;

    /* The unfinished line that is on the screen. */
    bool is_open;
    struct buf open_line, open_name;
    unsigned open_streams;
    int64_t open_ms;
};

/* Into `line`. */
static void draw_line(struct reader *reader, const struct entry *entry, int64_t time_ms)
{
    struct buf *out = &reader->line;
    buf_clear(out);
    if (reader->shows_times)
        buf_printf(out, "%s ", time_ms ? clock_text(time_ms, true).text : "--:--:--.---");
    if (reader->name_width) {
        text_plain(out, entry->name.data, entry->name.size);
        int padding = reader->name_width - (int)entry->name.size;
        buf_printf(out, "%*s | ", padding > 0 ? padding : 0, "");
    }
    (reader->has_colours ? text_coloured : text_plain)(out, entry->text.data, entry->text.size);
}

static size_t count_bytes(void *context, const struct entry *entry)
{
    struct reader *reader = context;
    draw_line(reader, entry, entry->time_ms);
    return reader->line.length + 1;
}

static void end_line(struct reader *reader)
{
    if (reader->is_open)
        putchar('\n');
    reader->is_open = false;
    buf_clear(&reader->open_line);
}

static bool goes_on_with(const struct reader *reader, const struct entry *entry)
{
    return reader->is_open && reader->open_streams == entry->streams &&
           bytes_equal(bytes_in(&reader->open_name), entry->name);
}

static void print_line(struct reader *reader, const struct entry *entry, size_t excess)
{
    if (!goes_on_with(reader, entry)) {
        end_line(reader);
        buf_clear(&reader->open_name);
        buf_append(&reader->open_name, entry->name.data, entry->name.size);
        reader->open_streams = entry->streams;
        reader->open_ms = entry->time_ms;
        reader->is_open = true;
    }
    draw_line(reader, entry, reader->open_ms);
    buf_clear(&reader->change);
    screen_update(&reader->change, &reader->open_line, &reader->line, reader->has_colours);
    if (excess < reader->change.length)
        fwrite(reader->change.data + excess, 1, reader->change.length - excess, stdout);
    struct buf shown = reader->line;
    reader->line = reader->open_line;
    reader->open_line = shown;
    if (entry->kind != ENTRY_UNFINISHED)
        end_line(reader);
}

/* On stderr, so that a pipe gets the workers' output alone. */
static void print_mark(struct reader *reader, const struct entry *mark)
{
    end_line(reader);
    fflush(stdout);
    print_plain(stderr, "--- %s %.*s %.*s ---\n", clock_text(mark->time_ms, false).text,
                (int)mark->name.size, mark->name.data, (int)mark->text.size, mark->text.data);
}

static bool show(void *context, const struct entry *entry, size_t excess)
{
    struct reader *reader = context;
    if (entry_is_mark(entry)) {
        print_mark(reader, entry);
    } else if (reader->json) {
        json_t *item = entry_to_item(entry);
        print_json(item);
        json_decref(item);
    } else {
        print_line(reader, entry, excess);
    }
    return !ferror_unlocked(stdout);
}

static void take_item(void *context, json_t *item)
{
    struct reader *reader = context;
    struct entry entry;
    if (item_is(item, "sources")) {
        if (!reply_flag(item, "one_worker"))
            reader->name_width = (int)reply_number(item, "longest_name");
    } else if (item_is(item, "present")) {
        reader->outcome = archive_replay(&reader->archive, &reader->query);
        archive_free(&reader->archive);
        reader->is_live = true;
    } else if (item_is(item, "lost") && reader->json) {
        print_json(item);
    } else if (item_is(item, "lost")) {
        complain(OUTCOME_DONE, "fell behind and missed %" PRId64 " lines",
                 reply_number(item, "count"));
    } else if (!reader->is_live) {
        archive_take(&reader->archive, item);
    } else if (entry_from_item(item, &entry) && query_wants(&reader->query, &entry)) {
        show(reader, &entry, 0);
    }
}

static int read_while_down(struct invocation *invocation, struct reader *reader)
{
    const json_t *names = reader->query.names;
    json_t *items = json_array();
    int outcome = offline_survey(invocation, names, items);
    const char *only =
        json_array_size(names) == 1 ? json_string_value(json_array_get(names, 0)) : "";
    reader->archive.is_down = true;
    for (size_t i = 0; outcome == OUTCOME_DONE && i < json_array_size(items); i++) {
        json_t *item = json_array_get(items, i);
        const char *name = reply_text(item, "name");
        if (item_is(item, "process") && strcmp(name, only) != 0 &&
            (int)strlen(name) > reader->name_width)
            reader->name_width = (int)strlen(name);
        take_item(reader, item);
    }
    json_decref(items);
    return outcome == OUTCOME_DONE && reader->query.follows ? OUTCOME_NO_DAEMON : outcome;
}

/* `request` has the names. */
static int read_logs(struct invocation *invocation, struct reader *reader, json_t *request)
{
    struct query *query = &reader->query;
    query->follows = invocation_option(invocation, "follow");
    query->names = json_object_get(request, "names");
    query->show = show;
    query->context = reader;
    reader->has_colours = uses_colour();
    /* One more than is shown, which tells whether a mark is just above the first. */
    bool is_plain = !query->grep && !query->cost && !query->since_ms && query->budget < ALL_LINES;
    json_object_set_new(request, "lines",
                        json_integer(!query->budget ? 0
                                     : is_plain     ? (json_int_t)query->budget + 1
                                                    : ALL_LINES));
    json_object_set_new(request, "follow", json_boolean(query->follows));
    json_object_set_new(request, "files", json_true());
    if (query->follows)
        invocation->client.patience_ms = 0;
    int outcome = tree_is_down(invocation)
                      ? read_while_down(invocation, reader)
                      : invocation_ask(invocation, json_incref(request),
                                       (struct exchange){.on_item = take_item,
                                                         .context = reader,
                                                         .ends_at_timeout = query->follows});
    end_line(reader);
    archive_free(&reader->archive);
    grep_free(query->grep);
    buf_free(&reader->line);
    buf_free(&reader->change);
    buf_free(&reader->open_line);
    buf_free(&reader->open_name);
    json_decref(request);
    return outcome != OUTCOME_DONE ? outcome : reader->outcome;
}

static int run_logs(struct invocation *invocation)
{
    const char *lines = invocation_option(invocation, "lines");
    const char *grep = invocation_option(invocation, "grep");
    const char *since = invocation_option(invocation, "since");
    struct reader reader = {.query = {.budget = lines || grep || since ? UINT64_MAX : LINES_DEFAULT,
                                      .streams = FROM_BOTH},
                            .json = invocation->json,
                            .shows_times = invocation_option(invocation, "timestamps")};
    if (lines && strcmp(lines, "all") != 0 && !parse_count(lines, &reader.query.budget))
        return complain(OUTCOME_USAGE, "--lines takes a number or `all`, not \"%s\"", lines);
    if (since && !parse_since(since, &reader.query.since_ms))
        return complain(OUTCOME_USAGE,
                        "--since takes a duration or a time, as in 2h, 09:30 or \"2026-03-01 "
                        "09:30\", not \"%s\"",
                        since);
    struct buf error = {0};
    if (grep && !(reader.query.grep = grep_create(grep, &error))) {
        complain(OUTCOME_USAGE, "--grep takes a regular expression: %s", buf_text(&error));
        buf_free(&error);
        return OUTCOME_USAGE;
    }
    return read_logs(invocation, &reader, invocation_request(invocation, "logs", 0));
}

static int run_tail(struct invocation *invocation)
{
    int first = invocation->arguments[0][0] == '-', rest = invocation->argument_count - first;
    uint64_t bytes = TAIL_BYTES_DEFAULT;
    const char *stream = rest == 2 ? invocation->arguments[first + 1] : "stdout";
    unsigned streams = streams_from_name(stream);
    if ((first && !parse_count(invocation->arguments[0] + 1, &bytes)) || rest < 1 || rest > 2 ||
        streams == FROM_BOTH)
        return complain(OUTCOME_USAGE, "usage: coppicectl tail %s", invocation->verb->arguments);
    struct reader reader = {.query = {.budget = bytes, .cost = count_bytes, .streams = streams}};
    return read_logs(invocation, &reader,
                     json_pack("{ss s[o]}", "verb", "logs", "names",
                               json_from_text(invocation->arguments[first])));
}

static const struct verb verbs[] = {
    {.name = "logs",
     .arguments = "[NAME...]",
     .max_arguments = ANY_NUMBER,
     .traits = VERB_ONLY_READS | VERB_REPORTS | VERB_IS_QUICK,
     .summary = "Show workers' output, search it or follow it",
     .help = "The lines come from Coppice's memory, and before that from the log's files,\n"
             "rotated ones too. With -c it works while Coppice is down. Each line carries its\n"
             "worker's name, unless one worker was named. Starts and ends are marked on\n"
             "stderr, as is anything that cannot be shown. With --follow, --timeout is how\n"
             "long to follow.\n",
     .options = {{"follow", 'f', NULL, "go on to show lines as they come"},
                 {"lines", 'n', "N", "show the last N lines, or `all` (default 20)"},
                 {"grep", 'g', "REGEX", "show only the lines that match; by default, all of them"},
                 {"since", 0, "WHEN", "show only those since then, as in 2h or 09:30"},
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
