#include "daemon/saves/places.h"

#include <errno.h>
#include <sys/inotify.h>

#include "base/fd.h"
#include "base/glob.h"
#include "base/path.h"
#include "base/vec.h"

/* Not IN_MODIFY: a file is whole only once it is closed, and a busy log would keep us awake. */
#define EVENTS                                                                       \
    (IN_CLOSE_WRITE | IN_ATTRIB | IN_CREATE | IN_DELETE | IN_MOVE | IN_DELETE_SELF | \
     IN_MOVE_SELF | IN_EXCL_UNLINK)

struct place *places_of_watch(const struct places *places, int watch)
{
    return table_get(&places->by_watch, &watch, sizeof watch);
}

int places_add(struct places *places, const char *path, bool is_link)
{
    int watch = inotify_add_watch(places->inotify, *path ? path : "/", EVENTS);
    if (watch < 0)
        return -errno;
    struct place *place = table_get_name(&places->by_path, path);
    if (place && place->watch == watch)
        return 0;
    if (place)
        places_remove(places, place);

    struct place *first = places_of_watch(places, watch);
    size_t count = 0;
    for (const struct place *alias = first; alias; alias = alias->alias)
        if (++count == MAX_ALIASES || (is_link && path_below(alias->path, path)))
            return -ELOOP;
    size_t size = strlen(path) + 1;
    place = xcalloc(1, sizeof *place + size);
    place->watch = watch;
    memcpy(place->path, path, size);
    table_put_name(&places->by_path, place->path, place);
    if (first) {
        place->alias = first->alias;
        first->alias = place;
    } else {
        table_put(&places->by_watch, &place->watch, sizeof watch, place);
    }
    return 0;
}

void places_remove(struct places *places, struct place *place)
{
    struct place *first = table_remove(&places->by_watch, &place->watch, sizeof place->watch);
    struct place **link = &first;
    while (*link && *link != place)
        link = &(*link)->alias;
    *link = place->alias;
    if (first)
        table_put(&places->by_watch, &first->watch, sizeof first->watch, first);
    else
        inotify_rm_watch(places->inotify, place->watch);
    table_remove_name(&places->by_path, place->path);
    free(place);
}

void places_prune(struct places *places, const char *path,
                  void (*on_removal)(void *context, const struct place *place), void *context)
{
    VEC(struct place *) doomed = {0};
    size_t cursor = 0;
    for (struct place *place; (place = table_next(&places->by_path, &cursor));)
        if (path_below(path, place->path))
            VEC_PUSH(&doomed, place);
    VEC_EACH (place, &doomed) {
        if (on_removal)
            on_removal(context, *place);
        places_remove(places, *place);
    }
    VEC_FREE(&doomed);
}

void places_close(struct places *places)
{
    size_t cursor = 0;
    for (struct place *place; (place = table_next(&places->by_path, &cursor));)
        free(place);
    table_free(&places->by_path);
    table_free(&places->by_watch);
    fd_close(&places->inotify);
}
