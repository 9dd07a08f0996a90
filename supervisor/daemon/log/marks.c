#include "daemon/log/marks.h"

#include "base/clock.h"
#include "daemon/log/bounds.h"
#include "daemon/log/source.h"

static void forget(struct source *source, struct mark *mark)
{
    source->mark_count--;
    source->sources->mark_count--;
    list_remove(&mark->link);
    list_remove(&mark->out.pending);
    list_remove(&mark->err.pending);
    free(mark);
}

struct mark *marks_add(struct source *source, const char *text)
{
    if (source->mark_count >=
        (source->sources->mark_count < TOTAL_MARKS ? WORKER_MARKS : LEAST_MARKS))
        forget(source, mark_of(source->marks.next));
    size_t size = strlen(text) + 1;
    struct mark *mark = xcalloc(1, sizeof *mark + size);
    memcpy(mark->text, text, size);
    mark->name = source->name;
    list_init(&mark->out.pending);
    list_init(&mark->err.pending);
    list_append(&source->marks, &mark->link);
    source->mark_count++;
    source->sources->mark_count++;
    return mark;
}

void marks_note(struct source *source, bool is_start, const char *text)
{
    struct sources *sources = source->sources;
    struct mark *mark = marks_add(source, text);
    mark->is_start = is_start;
    mark->wall_ms = wall_clock_ms();
    mark->serial = ++sources->serial;
    outlet_place(source->out, &mark->out);
    outlet_place(source->err, &mark->err);
    if (sources->mark_listener)
        sources->mark_listener(sources->listener_context, mark);
}

void marks_free(struct source *source)
{
    LIST_EACH (link, &source->marks)
        forget(source, mark_of(link));
}
