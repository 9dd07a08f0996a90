#include "daemon/saves/saves.h"

#include <errno.h>
#include <sys/socket.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/path.h"
#include "base/table.h"
#include "base/text.h"
#include "daemon/alarm.h"
#include "daemon/log/notice.h"
#include "daemon/saves/lookout.h"
#include "daemon/watch.h"
#include "os/thread.h"

enum { EXIT_PATIENCE_S = 1 };

/* A section that watches. */
struct subject {
    const struct section *section;
    uint64_t since;   /* earlier changes have been dealt with */
    uint64_t command; /* for its last change, to `file` */
    char *file;
    char *trouble;
    bool is_behind; /* the roll for that change failed */
};

/* One lookout. A reload brings another, and the old one may be stuck on a disk for a while. */
struct shift {
    struct lookout_orders orders;
    struct spec *spec;
    pthread_t thread;
    bool has_thread;
    struct shift *earlier;
};

struct saves {
    struct daemon *daemon;
    struct spec *spec;        /* the last that was seen */
    struct subject *subjects; /* their sections belong to the spec of `shift` */
    size_t count;
    struct table by_name;
    struct shift *shift;
    struct watch sightings;
    struct alarm *review;
    bool looks_back; /* to each process's start, for what changed before the first lookout */
};

/* ---- What the lookout sees ---- */

static char *name_for_people(const struct subject *subject, const char *path)
{
    const char *below = path_below(subject->section->spec->directory, path);
    const char *name = below && *below ? below + 1 : path;
    struct buf text = {0};
    text_plain(&text, name, strlen(name));
    return buf_take(&text);
}

static void set_trouble(struct subject *subject, const char *path, int error)
{
    char *name = name_for_people(subject, path);
    free(subject->trouble);
    if (error == ENOSPC)
        subject->trouble = xasprintf(
            "cannot watch %s: out of inotify watches; add large directories to watch_ignore or "
            "raise the limit, as with `sudo sysctl fs.inotify.max_user_watches=1048576`, then "
            "`coppicectl reload`",
            name);
    else if (error == EMFILE)
        subject->trouble = xstrdup(
            "cannot watch: out of inotify instances or descriptors; raise the limit, as with `sudo "
            "sysctl fs.inotify.max_user_instances=1024`, then `coppicectl reload`");
    else
        subject->trouble = xasprintf("cannot watch%s%.200s: %s; `coppicectl reload` tries again",
                                     *name ? " " : "", name, strerror(error));
    notice("%s: %s", subject->section->name, subject->trouble);
    free(name);
}

static void take_up(struct saves *saves, struct subject *subject, const struct sighting *sighting)
{
    const struct tree *tree = daemon_tree(saves->daemon);
    const struct node *node = tree_find(tree, subject->section->name);
    subject->since = sighting->at + 1;
    if (!node || tree_is_stopping(tree) || !node_predates(node, sighting->at))
        return;
    free(subject->file);
    subject->file = name_for_people(subject, sighting->text);
    subject->command = daemon_command_id(saves->daemon);
    subject->is_behind = false;
    /* Otherwise its end is about to say so. */
    if (!node_launch(node).pid || section_can_overlap(node->section))
        notice("%s: %s changed", node->name, subject->file);
    struct command command = {.verb = COMMAND_TAKE_UP,
                              .id = subject->command,
                              .names = &subject->section->name,
                              .name_count = 1,
                              .changed_at = sighting->at};
    daemon_post(saves->daemon,
                &(struct event){.kind = EVENT_COMMAND, .text = subject->file, .command = command});
}

static void on_sighting(struct watch *watch)
{
    struct saves *saves = CONTAINER_OF(watch, struct saves, sightings);
    struct sighting sighting;
    ssize_t size;
    while ((size = recv(watch->fd, &sighting, sizeof sighting, 0)) > 0) {
        struct subject *subject = &saves->subjects[sighting.interest];
        if (sighting.kind == SIGHTING_CHANGE)
            take_up(saves, subject, &sighting);
        else if (sighting.kind == SIGHTING_TROUBLE)
            set_trouble(subject, sighting.text, sighting.error);
        else
            notice("%s: `watch` matches no file yet, from %s", subject->section->name,
                   subject->section->watch.watched.items[0].top);
    }
    if (!size)
        watch_close(watch);
}

/* ---- Shifts ---- */

/* Frees those that have ended, or that end before `deadline`, if there is one. */
static void reap(struct shift **link, const struct timespec *deadline)
{
    for (struct shift *shift; (shift = *link);) {
        if (shift->has_thread && (deadline ? pthread_timedjoin_np(shift->thread, NULL, deadline)
                                           : pthread_tryjoin_np(shift->thread, NULL))) {
            link = &shift->earlier;
            continue;
        }
        *link = shift->earlier;
        own_files_free(shift->orders.own_files);
        VEC_FREE(&shift->orders.interests);
        spec_release(shift->spec);
        free(shift);
    }
}

/* Returns 0 or an errno. */
static int start_thread(struct saves *saves, struct shift *shift)
{
    int ends[2];
    if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) != 0)
        return errno;
    shift->orders.socket = ends[1];
    int error = -watch_open(daemon_loop(saves->daemon), &saves->sightings, ends[0], UV_READABLE,
                            on_sighting);
    shift->has_thread = !error && thread_start(&shift->thread, lookout_run, &shift->orders);
    if (shift->has_thread)
        return 0;
    close(ends[1]);
    return error ? error : EAGAIN;
}

static void begin_shift(struct saves *saves, struct spec *spec)
{
    struct shift *shift = xmalloc(sizeof *shift);
    *shift = (struct shift){.orders.own_files = own_files_list(saves->daemon),
                            .spec = spec_retain(spec),
                            .earlier = saves->shift};
    saves->shift = shift;
    for (const struct subject *it = saves->subjects; it < saves->subjects + saves->count; it++)
        VEC_PUSH(
            &shift->orders.interests,
            (struct interest){it->section->watch.watched, it->section->watch.ignored, it->since});
    int error = start_thread(saves, shift);
    for (size_t i = 0; error && i < saves->count; i++)
        set_trouble(&saves->subjects[i], "", error);
}

static void free_subjects(struct saves *saves)
{
    for (size_t i = 0; i < saves->count; i++) {
        free(saves->subjects[i].file);
        free(saves->subjects[i].trouble);
    }
    free(saves->subjects);
    table_free(&saves->by_name);
}

static struct subject make_subject(struct saves *saves, const struct section *section)
{
    struct subject *old = table_get_name(&saves->by_name, section->name);
    if (!old || !globs_equal(old->section->watch.watched, section->watch.watched) ||
        !globs_equal(old->section->watch.ignored, section->watch.ignored))
        return (struct subject){section, .since = saves->looks_back ? 0 : monotonic_ms()};
    struct subject subject = *old;
    subject.section = section;
    subject.trouble = old->file = NULL;
    return subject;
}

static void review(void *context)
{
    struct saves *saves = context;
    struct spec *spec = tree_spec(daemon_tree(saves->daemon));
    VEC(struct subject) subjects = {0};
    VEC_EACH (section, &spec->sections)
        if ((*section)->watch.watched.count)
            VEC_PUSH(&subjects, make_subject(saves, *section));
    free_subjects(saves);
    saves->subjects = subjects.items;
    saves->count = subjects.count;
    saves->by_name = (struct table){0};
    VEC_EACH (subject, &subjects)
        table_put_name(&saves->by_name, subject->section->name, subject);
    saves->looks_back = false;

    watch_close(&saves->sightings);
    reap(&saves->shift, NULL);
    if (saves->count)
        begin_shift(saves, spec);
}

static void on_outcome(struct saves *saves, const struct effect *effect)
{
    const struct node *node = effect->node;
    struct subject *subject = node ? table_get_name(&saves->by_name, node->section->name) : NULL;
    if (!subject || subject->command != effect->command || !node_is_ready(node))
        return;
    subject->is_behind = true;
    notice("%s runs on as it was before %s changed", node->name, subject->file);
}

static void on_effect(void *context, const struct effect *effect)
{
    struct saves *saves = context;
    const struct spec *spec = tree_spec(daemon_tree(saves->daemon));
    /* A routee past its pool's `size` may have a log that is not yet known to be the tree's. */
    if (spec != saves->spec || (saves->count && effect->kind == EFFECT_ADDED &&
                                effect->node->instance > effect->node->section->max_size)) {
        spec_release(saves->spec);
        saves->spec = spec_retain(tree_spec(daemon_tree(saves->daemon)));
        alarm_set(saves->review, 0);
    }
    if (effect->kind == EFFECT_OUTCOME && !effect->ok)
        on_outcome(saves, effect);
    struct subject *subject = effect->kind == EFFECT_SERVING
                                  ? table_get_name(&saves->by_name, effect->node->section->name)
                                  : NULL;
    if (subject)
        subject->is_behind = false;
}

void saves_note(const struct saves *saves, const struct node *node, struct buf *out)
{
    const struct subject *subject = table_get_name(&saves->by_name, node->name);
    if (subject && subject->trouble)
        buf_puts(out, subject->trouble);
    else if (subject && subject->is_behind && node->state == STATE_RUNNING)
        buf_printf(out, "runs as before %s changed, since the new process failed", subject->file);
}

struct saves *saves_open(struct daemon *daemon)
{
    struct saves *saves = xmalloc(sizeof *saves);
    *saves = (struct saves){.daemon = daemon,
                            .spec = spec_retain(tree_spec(daemon_tree(daemon))),
                            .sightings = NO_WATCH,
                            .review = alarm_new(daemon_loop(daemon), review, saves),
                            .looks_back = true};
    alarm_set(saves->review, 0);
    daemon_subscribe(daemon, on_effect, saves);
    return saves;
}

void saves_close(struct saves *saves)
{
    watch_close(&saves->sightings);
    alarm_free(&saves->review);
    free_subjects(saves);
    struct timespec deadline;
    clock_gettime(CLOCK_REALTIME, &deadline);
    deadline.tv_sec += EXIT_PATIENCE_S;
    reap(&saves->shift, &deadline);
    spec_release(saves->spec);
    free(saves);
}
