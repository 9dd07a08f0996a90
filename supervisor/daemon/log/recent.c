#include "daemon/log/recent.h"

#include <string.h>

#include "base/text.h"
#include "core/history.h"
#include "daemon/log/bounds.h"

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

static void free_chunks(struct list *chunks)
{
    LIST_EACH (link, chunks)
        free(chunk_of(link));
}

void recent_free(struct recent *recent)
{
    free_chunks(&recent->latest);
    free_chunks(&recent->last_words);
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
    tail.size = text_fit(tail.text, tail.size, room - 1) + 1;
    struct chunk *chunk = chunk_create(&tail);
    chunk->storage[tail.size - 1] = '\n';
    return chunk;
}

void recent_add(struct recent *recent, const struct lines *lines, size_t share)
{
    struct chunk *added = copy_tail(lines, share - sizeof *added);
    recent->cost += chunk_cost(&added->lines);
    /* If its own first lines were cut, older ones would leave a gap. */
    bool is_cut = added->lines.size < lines->size;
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
}

static void forget_last_words(struct recent *recent, uint64_t launch)
{
    struct list *link = recent->last_words.next;
    list_init(&recent->last_words);
    for (struct list *next; link != &recent->last_words; link = next) {
        next = link->next;
        if (chunk_of(link)->lines.launch == launch)
            free(chunk_of(link));
        else
            list_append(&recent->last_words, link);
    }
}

static void forget_surplus_launch(struct recent *recent)
{
    size_t launches = 0;
    uint64_t previous = 0, oldest = UINT64_MAX;
    LIST_EACH (link, &recent->last_words) {
        uint64_t launch = chunk_of(link)->lines.launch;
        launches += launch != previous;
        oldest = launch < oldest ? launch : oldest;
        previous = launch;
    }
    if (launches > ENDS_KEPT)
        forget_last_words(recent, oldest);
}

void recent_keep_last_words(struct recent *recent, uint64_t launch, size_t share)
{
    size_t room = share / 4 < LAST_WORDS ? share / 4 : LAST_WORDS;
    struct list *following = NULL;
    for (struct list *link = recent->latest.prev; link != &recent->latest; link = link->prev) {
        struct lines lines = chunk_of(link)->lines;
        if (lines.launch != launch)
            continue;
        if (following) {
            keep_within(&lines, room - sizeof(struct chunk));
            if (!lines.size)
                break;
        } else {
            forget_last_words(recent, launch);
            following = &recent->last_words;
        }
        struct chunk *copy = copy_tail(&lines, room - sizeof *copy);
        list_append(following, &copy->link); /* which puts it before `following` */
        following = &copy->link;
        room -= chunk_cost(&copy->lines);
        if (copy->lines.size < chunk_of(link)->lines.size || room <= sizeof *copy)
            break;
    }
    forget_surplus_launch(recent);
}

/* Launch 0 stands for any. Gathers enough for `limit` lines, newest first. */
static void gather(excerpt_list *excerpts, const char *name, struct list *chunks, uint64_t launch,
                   size_t limit)
{
    for (struct list *link = chunks->prev; link != chunks && limit; link = link->prev) {
        struct lines lines = chunk_of(link)->lines;
        if (launch && lines.launch != launch)
            continue;
        limit -= keep_last(&lines, limit);
        VEC_PUSH(excerpts, (struct excerpt){name, lines});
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
        gather(&excerpts, recents[i]->name, &recents[i]->latest, 0, limit);
    if (excerpts.count)
        qsort(excerpts.items, excerpts.count, sizeof *excerpts.items, newest_first);
    replay(&excerpts, limit, handler, context);
}

void recent_replay_launch(struct recent *recent, uint64_t launch, size_t limit,
                          log_line_handler *handler, void *context)
{
    excerpt_list excerpts = {0};
    if (!launch)
        return;
    gather(&excerpts, recent->name, &recent->last_words, launch, limit);
    if (!excerpts.count)
        gather(&excerpts, recent->name, &recent->latest, launch, limit);
    replay(&excerpts, limit, handler, context);
}
