#include "daemon/log/source.h"

#include <inttypes.h>

#include "base/clock.h"
#include "base/text.h"
#include "daemon/log/bounds.h"
#include "daemon/log/marks.h"

enum { WIDEST_NAME_COLUMN = 24 };

struct outlet {
    struct source *source;
    unsigned references; /* a backlog holds one */
    struct sink_user user;
    struct outlet *copy; /* to syslog, or null */
    struct list link, backlog, waiters;
};

/* ---- Outlets ---- */

static struct line_style style_of(const struct outlet *outlet)
{
    const struct source *source = outlet->source;
    const struct sink *sink = outlet->user.sink;
    enum log_format usual = sink_is_for(sink, NULL) ? LOG_PREFIXED : LOG_RAW;
    return (struct line_style){
        .format = source->format == LOG_DEFAULT ? usual : source->format,
        .display = sink_is_terminal(sink) ? source->sources->terminal : DISPLAY_NONE,
        .name = source->name,
        .name_width = source->sources->name_width,
        .colour = source->colour,
    };
}

static uint64_t writer_of(const struct lines *lines)
{
    return lines->launch * (STREAM_STDERR + 1) + lines->stream + 1;
}

/* If another line has come between, the rest stands as a line of its own. */
static void forward_rest(struct sink *sink, struct lines line, const struct line_style *style)
{
    if (sink_resume_line(sink, writer_of(&line))) {
        format_rest(sink_queue(sink), &line, style);
        return;
    }
    line.text += line.logged;
    line.size -= line.logged;
    if (line.size > 1)
        format_lines(sink_queue(sink), &line, style);
}

static void forward_as_is(struct outlet *outlet, const struct lines *lines)
{
    struct line_style style = style_of(outlet);
    struct lines rest = *lines;
    struct log_line line;
    if (lines->logged && style.format != LOG_JSON && lines_next(&rest, &line)) {
        struct lines first = *lines;
        first.size = line.length + 1;
        forward_rest(outlet->user.sink, first, &style);
    }
    if (rest.size && sink_is_syslog(outlet->user.sink))
        format_for_syslog(sink_queue(outlet->user.sink), &rest, &style);
    else if (rest.size)
        format_lines(sink_queue(outlet->user.sink), &rest, &style);
}

/* Its moves and questions were meant for the terminal that we gave it. Ours settles them itself. */
static bool wants_settled_text(const struct outlet *outlet)
{
    if (outlet->source->is_plain)
        return true;
    return outlet->source->has_terminal &&
           (outlet->source->format == LOG_JSON || !sink_is_terminal(outlet->user.sink));
}

static void forward(struct outlet *outlet, const struct lines *lines)
{
    if (!wants_settled_text(outlet)) {
        forward_as_is(outlet, lines);
        return;
    }
    bool is_json = outlet->source->format == LOG_JSON;
    bool keeps_colours =
        !is_json && !outlet->source->is_plain && sink_is_for(outlet->user.sink, NULL);
    struct lines settled = *lines, rest = *lines;
    struct buf text = {0};
    buf_append(&text, lines->text, lines->logged);
    rest.text += lines->logged;
    rest.size -= lines->logged;
    for (struct log_line line; lines_next(&rest, &line); buf_putc(&text, '\n'))
        line_display(&text, &line, keeps_colours);
    settled.text = text.data;
    settled.size = text.length;
    forward_as_is(outlet, &settled);
    buf_free(&text);
}

/* Whether an unfinished line reads as it was written, so that the rest can follow it. */
static bool is_plain(const struct lines *line)
{
    struct buf plain = {0};
    text_plain(&plain, line->text, line->size - 1);
    bool is_same =
        plain.length == line->size - 1 && !memcmp(buf_text(&plain), line->text, plain.length);
    buf_free(&plain);
    return is_same;
}

static void count_dropped(struct source *source, const struct lines *lines)
{
    size_t count = lines_count(lines);
    source->dropped_lines += count;
    source->unreported_lines += count;
    source->dropped_bytes += lines->size;
}

static void report_dropped(struct source *source)
{
    if (source->unreported_lines)
        notice("%s: dropped %" PRIu64 " lines that its log was too slow for", source->name,
               source->unreported_lines);
    source->unreported_lines = 0;
}

static void discard(struct source *source, struct chunk *chunk)
{
    source->backlog -= chunk_cost(&chunk->lines);
    source->sources->backlog -= chunk_cost(&chunk->lines);
    list_remove(&chunk->link);
    free(chunk);
}

static void on_room(struct sink_user *user)
{
    struct outlet *outlet = CONTAINER_OF(user, struct outlet, user);
    bool had_backlog = !list_is_empty(&outlet->backlog);
    LIST_EACH (link, &outlet->backlog) {
        if (!sink_has_room(user->sink)) {
            sink_await_room(user);
            return;
        }
        forward(outlet, &chunk_of(link)->lines);
        discard(outlet->source, chunk_of(link));
    }
    report_dropped(outlet->source);
    LIST_EACH (link, &outlet->waiters) {
        struct outlet_waiter *waiter = CONTAINER_OF(link, struct outlet_waiter, link);
        waiter->resume(waiter);
    }
    if (had_backlog)
        outlet_release(outlet);
}

struct outlet *outlet_retain(struct outlet *outlet)
{
    if (outlet)
        outlet->references++;
    return outlet;
}

void outlet_release(struct outlet *outlet)
{
    if (!outlet || --outlet->references)
        return;
    struct outlet *copy = outlet->copy;
    sink_detach(&outlet->user);
    list_remove(&outlet->link);
    source_release(outlet->source);
    free(outlet);
    outlet_release(copy);
}

static bool has_room(const struct outlet *outlet)
{
    return list_is_empty(&outlet->backlog) && sink_has_room(outlet->user.sink);
}

bool outlet_is_clear(const struct outlet *outlet)
{
    return !outlet || (has_room(outlet) && outlet_is_clear(outlet->copy));
}

const struct sink *outlet_sink(const struct outlet *outlet)
{
    return outlet->user.sink;
}

void outlet_copy_backlog(const struct outlet *outlet, struct buf *out)
{
    struct line_style style = style_of(outlet);
    LIST_EACH (link, &outlet->backlog) {
        struct lines lines = chunk_of(link)->lines;
        size_t logged = style.format == LOG_JSON ? 0 : lines.logged;
        lines.text += logged;
        lines.size -= logged;
        format_lines(out, &lines, &style);
    }
}

void outlet_place(const struct outlet *outlet, struct sink_place *place)
{
    struct buf backlog = {0};
    if (!outlet || !sink_edge(outlet->user.sink).path)
        return;
    outlet_copy_backlog(outlet, &backlog);
    sink_await_place(outlet->user.sink, place, backlog.length);
    buf_free(&backlog);
}

bool outlet_is_stalled(const struct outlet *outlet)
{
    return sink_is_stalled(outlet->user.sink) || (outlet->copy && outlet_is_stalled(outlet->copy));
}

struct buf *outlet_shortcut(struct outlet *outlet)
{
    if (!outlet || !has_room(outlet) || outlet->copy || sink_is_syslog(outlet->user.sink))
        return NULL;
    struct line_style style = style_of(outlet);
    bool is_verbatim =
        style.format == LOG_RAW && style.display == DISPLAY_NONE && !wants_settled_text(outlet);
    return is_verbatim ? sink_queue(outlet->user.sink) : NULL;
}

void outlet_put(struct outlet *outlet, const struct lines *lines)
{
    if (!outlet)
        return;
    outlet_put(outlet->copy, lines);
    if (has_room(outlet)) {
        forward(outlet, lines);
        return;
    }
    struct source *source = outlet->source;
    sink_await_room(&outlet->user);
    /* One stuck log must not cost another worker the little that is always read ahead. */
    bool is_over_total = source->sources->backlog >= TOTAL_BACKLOG &&
                         (source->overflow == OVERFLOW_DROP || outlet_is_stalled(outlet));
    if (source->backlog >= WORKER_BACKLOG || (is_over_total && source->backlog >= READ_AHEAD)) {
        if (!source->unreported_lines)
            notice("%s: its log is too slow; dropping lines", source->name);
        count_dropped(source, lines);
        return;
    }
    if (list_is_empty(&outlet->backlog))
        outlet_retain(outlet);
    size_t cost = chunks_append(&outlet->backlog, lines);
    source->backlog += cost;
    source->sources->backlog += cost;
}

bool outlet_offer(struct outlet *outlet, const struct lines *line)
{
    if (!outlet || !has_room(outlet) || outlet->copy || !sink_takes_pieces(outlet->user.sink) ||
        style_of(outlet).format == LOG_JSON || (wants_settled_text(outlet) && !is_plain(line)))
        return false;
    forward(outlet, line);
    sink_leave_open(outlet->user.sink, writer_of(line));
    return true;
}

void outlet_await(struct outlet *outlet, struct outlet_waiter *waiter)
{
    if (outlet->copy && has_room(outlet))
        outlet = outlet->copy;
    list_append(&outlet->waiters, &waiter->link);
    sink_await_room(&outlet->user);
}

static struct outlet *outlet_create(struct source *source, const char *path)
{
    struct outlet *outlet = xmalloc(sizeof *outlet);
    *outlet = (struct outlet){.source = source_retain(source),
                              .references = 1,
                              .user = {.rules = NO_FILE_RULES, .on_room = on_room}};
    list_init(&outlet->backlog);
    list_init(&outlet->waiters);
    list_append(&source->sources->outlets, &outlet->link);
    sink_attach(source->sources->sinks, path, &outlet->user);
    return outlet;
}

static bool leads_to(const struct outlet *outlet, const char *path, bool is_copied)
{
    return outlet && sink_is_for(outlet->user.sink, path) && is_copied == (outlet->copy != NULL);
}

/* Returns a new reference. An outlet that is in use is shared, which keeps lines in order. */
static struct outlet *outlet_for(struct source *source, struct log_target target)
{
    if (target.kind == LOG_TO_NOTHING)
        return NULL;
    const char *path = target.kind == LOG_TO_SYSLOG ? SYSLOG_SINK : target.path;
    if (leads_to(source->out, path, target.is_copied))
        return outlet_retain(source->out);
    if (leads_to(source->err, path, target.is_copied))
        return outlet_retain(source->err);
    /* The copy is listed first, so that freeing both does not upset a walk of the list. */
    struct outlet *copy = target.is_copied ? outlet_create(source, SYSLOG_SINK) : NULL;
    struct outlet *outlet = outlet_create(source, path);
    outlet->copy = copy;
    return outlet;
}

/* ---- Sources ---- */

struct source *source_retain(struct source *source)
{
    source->references++;
    return source;
}

void source_release(struct source *source)
{
    if (--source->references)
        return;
    report_dropped(source);
    recent_free(&source->recent);
    marks_free(source);
    free(source);
}

static size_t recent_share(const struct sources *sources)
{
    size_t share = TOTAL_RECENT / (sources->worker_count ? sources->worker_count : 1);
    return share > WORKER_RECENT ? WORKER_RECENT : share < LEAST_RECENT ? LEAST_RECENT : share;
}

void source_observe(struct source *source, struct lines *lines)
{
    lines->wall_ms = wall_clock_ms();
    lines->serial = ++source->sources->serial;
    recent_add(&source->recent, lines, recent_share(source->sources));
    if (source->sources->listener)
        source->sources->listener(source->sources->listener_context, source->name, lines);
}

bool source_is_behind(const struct source *source)
{
    if (source->overflow == OVERFLOW_DROP || source->backlog < READ_AHEAD)
        return false;
    return source->is_periodic || !((source->out && outlet_is_stalled(source->out)) ||
                                    (source->err && outlet_is_stalled(source->err)));
}

void source_keep_last_words(struct source *source, uint64_t launch)
{
    recent_keep_last_words(&source->recent, launch, recent_share(source->sources));
}

static void configure(struct source *source, const struct worker_rules *rules)
{
    source->format = rules->log_format;
    source->overflow = rules->log_overflow;
    source->has_terminal = rules->has_terminal;
    source->is_plain = rules->log_plain;
    struct file_rules files = {.max_size = rules->log_max_size ? rules->log_max_size : UNLIMITED,
                               .keep = rules->log_keep,
                               .access = {rules->log_mode, source->owner, source->group}};
    if (source->out)
        sink_set_rules(&source->out->user, files);
    if (rules->stderr_log_mode >= 0)
        files.access.mode = rules->stderr_log_mode;
    if (source->err && source->err != source->out)
        sink_set_rules(&source->err->user, files);
}

static void replace_outlet(struct outlet **slot, struct outlet *outlet)
{
    struct outlet *old = *slot;
    *slot = outlet;
    outlet_release(old);
}

static void retire(struct source *source)
{
    list_remove(&source->in_holding);
    replace_outlet(&source->out, NULL);
    replace_outlet(&source->err, NULL);
    source_release(source);
}

struct source *sources_named(struct sources *sources, const char *name)
{
    struct source *source = table_get_name(&sources->by_name, name);
    if (source)
        return source;
    size_t size = strlen(name) + 1;
    source = xcalloc(1, sizeof *source + size);
    source->sources = sources;
    source->references = 1;
    source->colour = sources->next_colour++;
    source->owner = (uid_t)-1;
    source->group = (gid_t)-1;
    list_init(&source->in_holding);
    list_init(&source->marks);
    recent_init(&source->recent, memcpy(source->name, name, size));
    table_put_name(&sources->by_name, source->name, source);
    return source;
}

void source_aim(struct source *source, struct log_target out, struct log_target err)
{
    struct outlet *old_out = source->out;
    source->out = outlet_for(source, out);
    replace_outlet(&source->err, outlet_for(source, err));
    outlet_release(old_out);
}

struct source *sources_prepare(struct sources *sources, const struct capture_request *request)
{
    struct source *source = sources_named(sources, request->node->name);
    list_remove(&source->in_holding);
    source->owner = request->log_owner ? request->log_owner->uid : (uid_t)-1;
    source->group = request->log_owner ? request->log_owner->gid : (gid_t)-1;
    source->has_run = true;
    source_aim(source, request->plan->log, request->plan->stderr_log);
    configure(source, &request->node->section->worker);
    return source;
}

void sources_note_added(struct sources *sources, const struct node *node)
{
    sources->worker_count++;
    int width = (int)strnlen(node->name, WIDEST_NAME_COLUMN);
    if (width > sources->name_width)
        sources->name_width = width;
}

void sources_note_updated(struct sources *sources, const struct node *node)
{
    struct source *source = table_get_name(&sources->by_name, node->name);
    if (source)
        configure(source, &node->section->worker);
}

void sources_note_removed(struct sources *sources, const struct node *node)
{
    sources->worker_count--;
    struct source *source = table_remove_name(&sources->by_name, node->name);
    if (source)
        retire(source);
}

void sources_init(struct sources *sources, struct sinks *sinks)
{
    *sources = (struct sources){.sinks = sinks,
                                .terminal = colour_is_refused() ? DISPLAY_PLAIN : DISPLAY_COLOUR};
    list_init(&sources->outlets);
    list_init(&sources->holding);
}

void sources_close(struct sources *sources)
{
    size_t cursor = 0;
    for (struct source *source; (source = table_next(&sources->by_name, &cursor));)
        retire(source);
    table_free(&sources->by_name);
}

void sources_unload(struct sources *sources)
{
    LIST_EACH (link, &sources->outlets) {
        struct outlet *outlet = CONTAINER_OF(link, struct outlet, link);
        if (list_is_empty(&outlet->backlog))
            continue;
        LIST_EACH (waiting, &outlet->backlog) {
            forward(outlet, &chunk_of(waiting)->lines);
            discard(outlet->source, chunk_of(waiting));
        }
        outlet_release(outlet);
    }
}
