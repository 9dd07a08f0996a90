#include "daemon/saves/lookout.h"

#include <dirent.h>
#include <errno.h>
#include <poll.h>
#include <stdio.h>
#include <sys/inotify.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/clock.h"
#include "daemon/saves/places.h"

enum {
    /* A burst is over after this much quiet. The longer it has lasted, the more it needs. */
    LEAST_QUIET_MS = 60,
    MOST_QUIET_MS = 400,
    OPEN_FILE_QUIET_MS = 2000, /* while a new file has yet to be closed */
    LONGEST_BURST_MS = 10000,
    /* In which an earlier lookout, or an earlier supervisor, gives back its watches. */
    HANDOVER_MS = 300,
};

enum change { CHANGE_REMOVED, CHANGE_BEGUN, CHANGE_TOUCHED, CHANGE_WRITTEN };

struct burst {
    char *path; /* the one to name; null while there is no burst */
    enum change change;
    uint64_t first_heard, last_heard, changed_at;
    uint64_t told_until;
    bool is_open, has_files, has_trouble;
};

struct lookout {
    const struct lookout_orders *orders;
    struct places places;
    struct burst *bursts; /* one for each interest */
    VEC(char *) unread;   /* directories that are watched, and have yet to be listed */
    bool is_catching_up;  /* so only its time tells whether a file that is found is news */
    bool has_waited, is_dismissed;
};

static void tell(const struct lookout *lookout, struct sighting *sighting, const char *text)
{
    snprintf(sighting->text, sizeof sighting->text, "%s", text);
    send(lookout->orders->socket, sighting,
         offsetof(struct sighting, text) + strlen(sighting->text) + 1, MSG_NOSIGNAL);
}

static bool wait_for_dismissal(struct lookout *lookout, int ms)
{
    struct pollfd peer = {lookout->orders->socket, POLLIN, 0};
    lookout->is_dismissed |= poll(&peer, 1, ms) > 0;
    return lookout->is_dismissed;
}

static enum glob_fit fit_of(const struct interest *interest, const char *path)
{
    enum glob_fit fit = globs_fit(interest->watched, path, true);
    return fit && globs_fit(interest->ignored, path, false) == GLOB_MATCHES ? GLOB_MISSES : fit;
}

static enum glob_fit best_fit(const struct lookout *lookout, const char *path)
{
    enum glob_fit best = GLOB_MISSES;
    VEC_EACH (interest, &lookout->orders->interests) {
        enum glob_fit fit = best == GLOB_MATCHES ? best : fit_of(interest, path);
        best = fit > best ? fit : best;
    }
    return best && *path && own_files_have(lookout->orders->own_files, path) ? GLOB_MISSES : best;
}

/* ---- Bursts ---- */

static void note(struct burst *burst, const char *path, enum change change, uint64_t at)
{
    burst->last_heard = monotonic_ms();
    if (!burst->path)
        burst->first_heard = burst->last_heard;
    bool is_same = burst->path && !strcmp(burst->path, path);
    if (change != CHANGE_TOUCHED && (change != CHANGE_REMOVED || is_same))
        burst->is_open = change == CHANGE_BEGUN;
    if (burst->path && at < burst->changed_at)
        return;
    /* An editor's last write is to the real file, and what it removes afterwards is its own. */
    if (!burst->path || change != CHANGE_REMOVED || burst->change == CHANGE_REMOVED) {
        free(burst->path);
        burst->path = xstrdup(path);
        burst->change = change;
    }
    burst->changed_at = at > burst->changed_at ? at : burst->changed_at;
}

static void note_file(struct lookout *lookout, const char *path, enum change change, uint64_t at)
{
    for (size_t i = 0; i < lookout->orders->interests.count; i++) {
        struct burst *burst = &lookout->bursts[i];
        bool is_news = !lookout->is_catching_up || (at && at >= burst->told_until);
        if ((!is_news && burst->has_files) ||
            fit_of(&lookout->orders->interests.items[i], path) != GLOB_MATCHES)
            continue;
        burst->has_files = true;
        if (is_news)
            note(burst, path, change, at);
    }
}

static void note_lost_place(void *context, const struct place *place)
{
    struct lookout *lookout = context;
    for (size_t i = 0; place->has_files && i < lookout->orders->interests.count; i++)
        if (fit_of(&lookout->orders->interests.items[i], place->path))
            note(&lookout->bursts[i], place->path, CHANGE_REMOVED, monotonic_ms());
}

static uint64_t end_of(const struct burst *burst)
{
    uint64_t quiet = LEAST_QUIET_MS + 2 * (burst->last_heard - burst->first_heard);
    quiet = quiet < MOST_QUIET_MS ? quiet : MOST_QUIET_MS;
    uint64_t end = burst->last_heard + (burst->is_open ? OPEN_FILE_QUIET_MS : quiet);
    uint64_t latest = burst->first_heard + LONGEST_BURST_MS;
    return end < latest ? end : latest;
}

/* Tells of those that are over. Returns a timeout for poll(). */
static int end_bursts(struct lookout *lookout)
{
    uint64_t now = monotonic_ms(), next = UINT64_MAX;
    for (size_t i = 0; i < lookout->orders->interests.count; i++) {
        struct burst *burst = &lookout->bursts[i];
        if (burst->path && end_of(burst) <= now) {
            tell(lookout, &(struct sighting){SIGHTING_CHANGE, 0, i, burst->changed_at, ""},
                 burst->path);
            free(burst->path);
            burst->path = NULL;
            burst->is_open = false;
            burst->told_until = burst->changed_at + 1;
        } else if (burst->path && end_of(burst) < next) {
            next = end_of(burst);
        }
    }
    return next == UINT64_MAX ? -1 : ms_until(next);
}

/* ---- Searching ---- */

static void complain(struct lookout *lookout, const char *path, int error)
{
    for (size_t i = 0; i < lookout->orders->interests.count; i++) {
        if (lookout->bursts[i].has_trouble || !fit_of(&lookout->orders->interests.items[i], path))
            continue;
        lookout->bursts[i].has_trouble = true;
        tell(lookout, &(struct sighting){SIGHTING_TROUBLE, error, i, 0, ""}, path);
    }
}

/* Returns 0 or a negative errno. What is gone, or is another user's, is no trouble. */
static int add_place(struct lookout *lookout, const char *path, bool is_link)
{
    int error = places_add(&lookout->places, path, is_link);
    if (error == -ENOSPC && !lookout->has_waited) {
        lookout->has_waited = true;
        wait_for_dismissal(lookout, HANDOVER_MS);
        error = places_add(&lookout->places, path, is_link);
    }
    if (error && error != -ENOENT && error != -ENOTDIR && error != -ELOOP && error != -EACCES)
        complain(lookout, path, -error);
    return error;
}

/* On the monotonic clock; 0 if that is before it began, or in the future. */
static uint64_t time_of_change(const struct stat *status)
{
    uint64_t at =
        (uint64_t)status->st_ctim.tv_sec * 1000000 + (uint64_t)status->st_ctim.tv_nsec / 1000;
    uint64_t age = clock_us(CLOCK_REALTIME) - at, now = clock_us(CLOCK_MONOTONIC);
    return age < now ? (now - age) / 1000 : 0;
}

/* Returns whether it is a file that is watched. */
static bool visit(struct lookout *lookout, const char *path, enum change change)
{
    enum glob_fit fit = best_fit(lookout, path);
    struct stat status;
    if (!fit || lstat(path, &status) != 0)
        return false;
    bool is_link = S_ISLNK(status.st_mode);
    if (is_link && stat(path, &status) != 0)
        return false;
    if (S_ISDIR(status.st_mode) && !add_place(lookout, path, is_link))
        VEC_PUSH(&lookout->unread, xstrdup(path));
    if (!S_ISREG(status.st_mode) || fit != GLOB_MATCHES)
        return false;
    if (is_link)
        add_place(lookout, path, true);
    /* Nobody opened a link to make it. */
    note_file(lookout, path, is_link || status.st_nlink > 1 ? CHANGE_WRITTEN : change,
              lookout->is_catching_up ? time_of_change(&status) : monotonic_ms());
    return true;
}

static void visit_within(struct lookout *lookout, const char *directory, const char *name,
                         enum change change)
{
    char *path = xasprintf("%s/%s", directory, name);
    struct place *place =
        visit(lookout, path, change) ? table_get_name(&lookout->places.by_path, directory) : NULL;
    if (place)
        place->has_files = true;
    free(path);
}

/* Each is watched before it is listed, so that no file can slip in between. */
static void read_directories(struct lookout *lookout)
{
    while (lookout->unread.count) {
        char *path = lookout->unread.items[--lookout->unread.count];
        DIR *directory = wait_for_dismissal(lookout, 0) ? NULL : opendir(*path ? path : "/");
        if (!directory && !lookout->is_dismissed && (errno == EMFILE || errno == ENFILE))
            complain(lookout, path, ENFILE);
        for (const struct dirent *entry; directory && (entry = readdir(directory));)
            if (strcmp(entry->d_name, ".") != 0 && strcmp(entry->d_name, "..") != 0)
                visit_within(lookout, path, entry->d_name, CHANGE_WRITTEN);
        if (directory)
            closedir(directory);
        free(path);
    }
}

/* One that is missing is waited for in the nearest directory above it. */
static void add_top(struct lookout *lookout, const char *top)
{
    char *path = xstrdup(top);
    int error = -EEXIST;
    while (!table_get_name(&lookout->places.by_path, path)) {
        error = add_place(lookout, path, false);
        if ((error != -ENOENT && error != -ENOTDIR) || !*path)
            break;
        *strrchr(path, '/') = '\0';
    }
    if (error == -EACCES)
        complain(lookout, path, EACCES);
    if (error)
        free(path);
    else
        VEC_PUSH(&lookout->unread, path);
}

static void add_tops(struct lookout *lookout)
{
    VEC_EACH (interest, &lookout->orders->interests)
        VEC_EACH (glob, &interest->watched)
            add_top(lookout, glob->top);
    read_directories(lookout);
}

/* Finds what has changed while nobody listened: before this thread began, or in an overflow. */
static void catch_up(struct lookout *lookout)
{
    lookout->is_catching_up = true;
    add_tops(lookout);
    lookout->is_catching_up = false;
}

/* ---- Events ---- */

static void hear_of_entry(struct lookout *lookout, const char *directory,
                          const struct inotify_event *event)
{
    bool is_directory = event->mask & IN_ISDIR;
    char *path = xasprintf("%s/%s", directory, event->name);
    struct place *place = table_get_name(&lookout->places.by_path, path);
    /* A directory that is deleted was empty, and its files have been heard of. */
    if (place && is_directory && event->mask & IN_DELETE)
        places_remove(&lookout->places, place);
    else if (place && event->mask & (IN_DELETE | IN_MOVE))
        places_prune(&lookout->places, path, note_lost_place, lookout);

    if (event->mask & (IN_DELETE | IN_MOVED_FROM)) {
        if (!is_directory && best_fit(lookout, path) == GLOB_MATCHES)
            note_file(lookout, path, CHANGE_REMOVED, monotonic_ms());
    } else if (event->mask & IN_ATTRIB) {
        if (!place)
            visit_within(lookout, directory, event->name, CHANGE_TOUCHED);
    } else {
        visit_within(lookout, directory, event->name,
                     event->mask & IN_CREATE ? CHANGE_BEGUN : CHANGE_WRITTEN);
    }
    free(path);
}

/* News of a top or of a link's target comes from no directory above it. */
static void hear_of_place(struct lookout *lookout, const char *path,
                          const struct inotify_event *event)
{
    struct place *place = table_get_name(&lookout->places.by_path, path);
    if (place && event->mask & IN_MOVE_SELF)
        places_prune(&lookout->places, path, note_lost_place, lookout);
    else if (place && event->mask & IN_IGNORED)
        places_remove(&lookout->places, place);
    else if (event->mask & (IN_ISDIR | IN_DELETE_SELF))
        return;
    visit(lookout, path, CHANGE_WRITTEN);
    add_tops(lookout);
}

static void hear(struct lookout *lookout, const struct inotify_event *event)
{
    if (event->mask & IN_Q_OVERFLOW) {
        /* A fresh descriptor, since each watch that is removed would add to the queue. */
        places_close(&lookout->places);
        return;
    }
    char *paths[MAX_ALIASES];
    size_t count = 0;
    for (struct place *it = places_of_watch(&lookout->places, event->wd); it; it = it->alias)
        paths[count++] = xstrdup(it->path);
    for (size_t i = 0; i < count; i++) {
        (event->len ? hear_of_entry : hear_of_place)(lookout, paths[i], event);
        free(paths[i]);
    }
    read_directories(lookout);
}

static void read_events(struct lookout *lookout)
{
    _Alignas(struct inotify_event) char events[32 << 10];
    ssize_t size = read(lookout->places.inotify, events, sizeof events);
    for (ssize_t at = 0; at < size && lookout->places.inotify >= 0;) {
        const struct inotify_event *event = (const void *)(events + at);
        hear(lookout, event);
        at += (ssize_t)(sizeof *event + event->len);
    }
}

static bool open_places(struct lookout *lookout)
{
    lookout->places = (struct places){.inotify = inotify_init1(IN_CLOEXEC | IN_NONBLOCK)};
    if (lookout->places.inotify < 0 && !wait_for_dismissal(lookout, HANDOVER_MS))
        lookout->places.inotify = inotify_init1(IN_CLOEXEC | IN_NONBLOCK);
    if (lookout->places.inotify < 0) {
        complain(lookout, "", errno);
        return false;
    }
    catch_up(lookout);
    return true;
}

void *lookout_run(void *orders)
{
    struct lookout lookout = {.orders = orders};
    size_t count = lookout.orders->interests.count;
    lookout.bursts = xcalloc(count, sizeof *lookout.bursts);
    for (size_t i = 0; i < count; i++)
        lookout.bursts[i].told_until = lookout.orders->interests.items[i].since;
    bool is_open = open_places(&lookout);
    for (size_t i = 0; i < count; i++)
        if (!lookout.bursts[i].has_files && !lookout.bursts[i].has_trouble)
            tell(&lookout, &(struct sighting){SIGHTING_NOTHING, 0, i, 0, ""}, "");

    while (is_open && !lookout.is_dismissed) {
        struct pollfd fds[] = {{lookout.places.inotify, POLLIN, 0},
                               {lookout.orders->socket, POLLIN, 0}};
        poll(fds, COUNT_OF(fds), end_bursts(&lookout));
        lookout.is_dismissed = fds[1].revents;
        if (fds[0].revents)
            read_events(&lookout);
        if (lookout.places.inotify < 0)
            is_open = open_places(&lookout);
    }
    places_close(&lookout.places);
    for (size_t i = 0; i < count; i++)
        free(lookout.bursts[i].path);
    free(lookout.bursts);
    VEC_FREE(&lookout.unread);
    close(lookout.orders->socket);
    return NULL;
}
