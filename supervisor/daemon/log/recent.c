#include "daemon/log/recent.h"

#include <string.h>

#include "base/screen.h"
#include "base/text.h"
#include "core/history.h"
#include "daemon/log/bounds.h"
#include "daemon/log/headline.h"

enum { LINES_AFTER_ERROR = 3 };

struct excerpt {
    const char *name;
    struct lines lines;
};

typedef VEC(struct excerpt) excerpt_list;

void recent_init(struct recent *recent, const char *name)
{
    *recent = (struct recent){.name = name};
    list_init(&recent->latest);
    list_init(&recent->last_words);
}

void recent_free(struct recent *recent)
{
    LIST_EACH (link, &recent->latest)
        free(chunk_of(link));
    LIST_EACH (link, &recent->last_words)
        free(CONTAINER_OF(link, struct last_words, link));
}

/* Leaves the last whole lines that fit in `room`, which may be none. */
static void keep_within(struct lines *lines, size_t room)
{
    if (lines->size <= room)
        return;
    const char *end = lines->text + lines->size;
    lines->text = (const char *)memchr(end - room - 1, '\n', room + 1) + 1;
    lines->size = (size_t)(end - lines->text);
}

/* Leaves the last `limit` lines, and returns how many there are. */
static size_t keep_last(struct lines *lines, size_t limit)
{
    size_t count = 0, start = lines->size;
    for (; start && count < limit; count++) {
        const char *before = memrchr(lines->text, '\n', start - 1);
        start = before ? (size_t)(before - lines->text) + 1 : 0;
    }
    lines->text += start;
    lines->size -= start;
    return count;
}

/* A copy of the last lines that fit in `room` or, if none does, of the start of the last. */
static struct chunk *copy_tail(const struct lines *lines, size_t room)
{
    struct lines tail = *lines;
    keep_within(&tail, room);
    if (tail.size)
        return chunk_create(&tail);
    tail = *lines;
    keep_last(&tail, 1);
    struct buf settled = {0}; /* of a long run of progress, it is the end that counts */
    screen_settle(&settled, tail.text, tail.size - 1);
    settled.length = text_fit(settled.data, settled.length, room - 1);
    buf_putc(&settled, '\n');
    tail.text = settled.data;
    tail.size = settled.length;
    struct chunk *chunk = chunk_create(&tail);
    buf_free(&settled);
    return chunk;
}

/* Takes out the line that `sequel` replaces, if that is still remembered. */
static struct chunk *take_unfinished(struct recent *recent, const struct lines *sequel)
{
    for (struct list *link = recent->latest.prev; link != &recent->latest; link = link->prev) {
        const struct lines *old = &chunk_of(link)->lines;
        if (old->is_unfinished && old->launch == sequel->launch && old->stream == sequel->stream) {
            recent->cost -= chunk_cost(old);
            list_remove(link);
            return chunk_of(link);
        }
    }
    return NULL;
}

void recent_add(struct recent *recent, const struct lines *lines, size_t share)
{
    struct chunk *replaced = lines->is_sequel ? take_unfinished(recent, lines) : NULL;
    struct chunk *added = copy_tail(lines, share - sizeof *added);
    recent->cost += chunk_cost(&added->lines);
    /* If its own first lines were cut, older ones would leave a gap. */
    bool is_cut = added->lines.size < lines->size && memchr(lines->text, '\n', lines->size - 1);
    recent->has_forgotten |= is_cut || recent->cost > share;
    LIST_EACH (link, &recent->latest) {
        struct chunk *oldest = chunk_of(link);
        if (recent->cost <= share && !is_cut)
            break;
        size_t excess = is_cut ? SIZE_MAX : recent->cost - share;
        recent->cost -= chunk_cost(&oldest->lines);
        keep_within(&oldest->lines, oldest->lines.size > excess ? oldest->lines.size - excess : 0);
        if (oldest->lines.size) {
            recent->cost += chunk_cost(&oldest->lines);
            break;
        }
        list_remove(link);
        free(oldest);
    }
    list_append(&recent->latest, &added->link);
    free(replaced);
}

/* ---- The last words of a launch ---- */

/* Goes through a launch's lines from its last, and remembers those that it has passed. */
struct walk {
    const struct list *chunks;
    struct list *link;
    uint64_t launch;
    struct lines rest;
    VEC(struct log_line) lines;
};

static bool step_back(void *context, struct log_line *line)
{
    struct walk *walk = context;
    while (!walk->rest.size) {
        if (walk->link == walk->chunks)
            return false;
        if (chunk_of(walk->link)->lines.launch == walk->launch)
            walk->rest = chunk_of(walk->link)->lines;
        walk->link = walk->link->prev;
    }
    struct lines last = walk->rest;
    keep_last(&last, 1);
    walk->rest.size -= last.size;
    lines_next(&last, line);
    VEC_PUSH(&walk->lines, *line);
    return true;
}

static void put_line(struct buf *out, const struct log_line *line, size_t room)
{
    size_t start = out->length;
    screen_settle(out, line->text, line->length);
    out->length = start + text_fit(buf_text(out) + start, out->length - start, room - 1);
    buf_putc(out, '\n');
}

/* How many of the last lines fit, but at least one. */
static size_t count_fitting(const struct walk *walk, size_t most, size_t room)
{
    size_t count = 0;
    for (size_t used = 0; count < most && count < walk->lines.count; count++) {
        used += walk->lines.items[count].length + 1;
        if (count && used > room)
            break;
    }
    return count;
}

/* The error, its cause and the start of their stacks, in half of the room. Returns the line count.
 */
static size_t put_error(struct buf *out, const struct walk *walk, struct headline headline,
                        size_t room, size_t *above)
{
    size_t count = 0, each = room / 4;
    bool is_in_gap = false;
    for (size_t number = headline.error + 1; number-- > LAST_LINES / 3;) {
        bool is_named = number == headline.error || number == headline.cause;
        size_t source = number > headline.cause ? headline.error : headline.cause;
        if (is_named || (source - number <= LINES_AFTER_ERROR && !is_in_gap &&
                         out->length + walk->lines.items[number].length < each)) {
            put_line(out, &walk->lines.items[number], each);
            is_in_gap = false;
        } else if (!is_in_gap) {
            buf_puts(out, "[...]\n");
            is_in_gap = true;
        } else {
            continue;
        }
        count++;
        *above = number;
    }
    return count;
}

static void put_excerpt(struct buf *out, const struct walk *walk, struct headline headline,
                        size_t room)
{
    size_t tail = count_fitting(walk, LAST_LINES, room);
    if (headline.error >= tail) {
        size_t above = headline.error + 1, used = put_error(out, walk, headline, room, &above);
        tail = LAST_LINES - used < above ? LAST_LINES - used : above;
    }
    size_t each = (room - out->length) / (tail ? tail : 1);
    bool fits = count_fitting(walk, tail, room - out->length) == tail;
    while (tail-- > 0)
        put_line(out, &walk->lines.items[tail], fits ? room - out->length : each);
}

struct last_words *last_words_create(uint64_t launch, struct bytes lines, struct bytes headline)
{
    struct last_words *words = xcalloc(1, sizeof *words + lines.size + headline.size + 1);
    *words = (struct last_words){.launch = launch, .size = lines.size};
    if (lines.size)
        memcpy(words->text, lines.data, lines.size);
    if (headline.size)
        memcpy(words->text + lines.size, headline.data, headline.size);
    return words;
}

/* Null if no line of the launch is remembered. */
static struct last_words *find_last_words(const struct recent *recent, uint64_t launch, size_t room)
{
    struct walk walk = {.chunks = &recent->latest, .link = recent->latest.prev, .launch = launch};
    struct headline headline = headline_find(step_back, &walk);
    for (struct log_line line; walk.lines.count < LAST_LINES && step_back(&walk, &line);)
        continue;
    if (!walk.lines.count)
        return NULL;
    struct buf text = {0}, told = {0};
    put_excerpt(&text, &walk, headline, room);
    if (headline.is_found)
        headline_tell(&told, &walk.lines.items[headline.error],
                      headline.cause == headline.error ? NULL : &walk.lines.items[headline.cause]);
    struct last_words *words = last_words_create(launch, bytes_in(&text), bytes_in(&told));
    buf_free(&told);
    buf_free(&text);
    VEC_FREE(&walk.lines);
    return words;
}

static struct last_words *kept_last_words(const struct recent *recent, uint64_t launch)
{
    LIST_EACH (link, &recent->last_words)
        if (CONTAINER_OF(link, struct last_words, link)->launch == launch)
            return CONTAINER_OF(link, struct last_words, link);
    return NULL;
}

void recent_keep_last_words(struct recent *recent, uint64_t launch, size_t share)
{
    struct last_words *surplus = kept_last_words(recent, launch), *oldest = NULL;
    struct last_words *words =
        find_last_words(recent, launch, share / 4 < LAST_WORDS ? share / 4 : LAST_WORDS);
    if (!words)
        return;
    list_append(&recent->last_words, &words->link);
    size_t count = 0;
    LIST_EACH (link, &recent->last_words) {
        struct last_words *kept = CONTAINER_OF(link, struct last_words, link);
        oldest = oldest && oldest->launch < kept->launch ? oldest : kept;
        count++;
    }
    if (surplus || (count > ENDS_KEPT && (surplus = oldest))) {
        list_remove(&surplus->link);
        free(surplus);
    }
}

void recent_replay_launch(struct recent *recent, uint64_t launch, size_t limit,
                          log_line_handler *handler, void *context)
{
    struct last_words *kept = kept_last_words(recent, launch);
    struct last_words *words = kept ? kept : find_last_words(recent, launch, LAST_WORDS);
    if (!words)
        return;
    struct lines lines = {.text = words->text, .size = words->size};
    keep_last(&lines, limit);
    for (struct log_line line = {.name = recent->name}; lines_next(&lines, &line);)
        handler(context, &line);
    if (!kept)
        free(words);
}

void recent_headline(struct recent *recent, uint64_t launch, struct buf *out)
{
    struct last_words *kept = kept_last_words(recent, launch);
    struct last_words *words = kept ? kept : find_last_words(recent, launch, LAST_WORDS);
    if (words)
        buf_puts(out, words->text + words->size);
    if (!kept)
        free(words);
}

/* ---- The latest lines of several workers ---- */

/* Gathers enough for `limit` lines, newest first. */
static void gather(excerpt_list *excerpts, const struct recent *recent, size_t limit)
{
    for (struct list *link = recent->latest.prev; link != &recent->latest && limit;
         link = link->prev) {
        struct lines lines = chunk_of(link)->lines;
        limit -= keep_last(&lines, limit);
        VEC_PUSH(excerpts, (struct excerpt){recent->name, lines});
    }
}

static int newest_first(const void *left, const void *right)
{
    uint64_t one = ((const struct excerpt *)left)->lines.serial;
    uint64_t other = ((const struct excerpt *)right)->lines.serial;
    return (one < other) - (one > other);
}

static void replay(excerpt_list *excerpts, size_t limit, log_line_handler *handler, void *context)
{
    size_t used = 0;
    while (used < excerpts->count && limit)
        limit -= keep_last(&excerpts->items[used++].lines, limit);
    while (used) {
        struct excerpt *excerpt = &excerpts->items[--used];
        for (struct log_line line = {.name = excerpt->name}; lines_next(&excerpt->lines, &line);)
            handler(context, &line);
    }
    VEC_FREE(excerpts);
}

void recent_replay(struct recent *const *recents, size_t count, size_t limit,
                   log_line_handler *handler, void *context)
{
    excerpt_list excerpts = {0};
    for (size_t i = 0; i < count; i++)
        gather(&excerpts, recents[i], limit);
    if (excerpts.count)
        qsort(excerpts.items, excerpts.count, sizeof *excerpts.items, newest_first);
    replay(&excerpts, limit, handler, context);
}
