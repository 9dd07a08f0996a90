/* The watches of one inotify descriptor, and the paths that they stand for. */
#ifndef DAEMON_SAVES_PLACES_H
#define DAEMON_SAVES_PLACES_H

#include <stdbool.h>

#include "base/table.h"

/* Through links, one directory may have several paths. Further ones are passed over. */
enum { MAX_ALIASES = 8 };

/* A directory, or a link to a file. */
struct place {
    int watch;
    bool has_files;      /* some that are watched, now or earlier */
    struct place *alias; /* the next with the same watch */
    char path[];         /* "" for the root */
};

struct places {
    int inotify;
    struct table by_path, by_watch;
};

/* Returns 0 or a negative errno, which is -ELOOP if the path is one too many. */
int places_add(struct places *places, const char *path, bool is_link);
/* The first of its aliases, or null. */
struct place *places_of_watch(const struct places *places, int watch);
void places_remove(struct places *places, struct place *place);
/* Removes it and all below it, and shows each to `on_removal` first, unless that is null. */
void places_prune(struct places *places, const char *path,
                  void (*on_removal)(void *context, const struct place *place), void *context);
void places_close(struct places *places);

#endif
