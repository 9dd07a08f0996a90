/* Which process is a launch's main one, once its program has forked or replaced itself. */
#include <errno.h>
#include <fcntl.h>
#include <sys/stat.h>

#include "base/fd.h"
#include "daemon/alarm.h"
#include "daemon/launch/launch.h"
#include "daemon/log/notice.h"
#include "spec/plan.h"

enum {
    /* Daemons write their pid file after their parent's exit; gunicorn's new master a second after.
     */
    PID_FILE_PATIENCE_MS = 5000,
    /* Between looks: this, and a share of the time waited so far. */
    LEAST_PAUSE_MS = 5,
    PAUSE_DIVISOR = 8,
};

struct pursuit {
    char *pid_file;    /* or null */
    struct stat stale; /* of that file, before the spawn */
    const char *fault; /* why it was last not believed */
    bool has_complained;
    struct alarm *next_look;
    uint64_t waited_ms;
    bool holds_exit; /* the core has yet to hear of `status`, as a successor may turn up */
    struct exit_status status;
};

static bool takes_what_is_left(const struct section *section)
{
    return section->worker.ready == READY_FORK || section->worker.leftovers == LEFTOVERS_KEEP;
}

static void on_next_look(void *context);

void follow_prepare(struct launched *launch, const struct plan *plan, bool is_new)
{
    const char *pid_file = plan ? plan->pid_file : NULL;
    if (!pid_file && !takes_what_is_left(launch->section))
        return;
    struct pursuit *pursuit = launch->pursuit = xcalloc(1, sizeof *pursuit);
    pursuit->next_look = alarm_new(daemon_loop(launch->launcher->daemon), on_next_look, launch);
    pursuit->pid_file = pid_file ? xstrdup(pid_file) : NULL;
    if (pid_file && is_new)
        stat(pid_file, &pursuit->stale);
}

void follow_free(struct launched *launch)
{
    if (!launch->pursuit)
        return;
    alarm_free(&launch->pursuit->next_look);
    free(launch->pursuit->pid_file);
    free(launch->pursuit);
}

void follow_announce(struct launched *launch)
{
    struct daemon *daemon = launch->launcher->daemon;
    int main = child_main_pid(launch->child);
    /* Neither event can free the launch. */
    daemon_post(daemon, &(struct event){EVENT_MOVED, launch->number, .pid = main});
    if (launch->section->worker.ready == READY_FORK && launch->stage == LAUNCH_STARTING &&
        main != child_pid(launch->child))
        daemon_post(daemon, &(struct event){.kind = EVENT_READY, .launch = launch->number});
}

enum following follow_nominee(struct launched *launch, int nominee)
{
    int former = child_main_pid(launch->child);
    if (nominee == former && child_main_is_named(launch->child) && !child_has_exited(launch->child))
        return FOLLOWING_ACCEPTED;
    enum following result = child_follow(launch->child, nominee);
    if (result != FOLLOWING_ACCEPTED || child_main_pid(launch->child) == former)
        return result;
    if (launch->pursuit)
        launch->pursuit->holds_exit = false;
    if (launch->stage == LAUNCH_SERVING && !launch->section->spec->dialect.is_stand_in)
        notice("%s goes on as pid %d", launch->node->name, child_main_pid(launch->child));
    follow_announce(launch);
    return result;
}

/* In a container, the last run's number may well be that of some process of this one. */
static bool is_unchanged(const struct stat *now, const struct stat *before)
{
    return now->st_ino == before->st_ino && now->st_ctim.tv_sec == before->st_ctim.tv_sec &&
           now->st_ctim.tv_nsec == before->st_ctim.tv_nsec;
}

/* The number on its first line, as PostgreSQL's has more; or NOMINEE_NOBODY. */
static int read_pid_file(struct pursuit *pursuit)
{
    char text[32] = "", *end = text;
    struct stat status;
    int fd = open(pursuit->pid_file, O_RDONLY | O_CLOEXEC | O_NONBLOCK | O_NOCTTY);
    bool is_missing = fd < 0 && errno == ENOENT;
    bool is_read = fd >= 0 && fstat(fd, &status) == 0 && S_ISREG(status.st_mode) &&
                   read(fd, text, sizeof text - 1) >= 0;
    fd_close(&fd);
    long pid = strtol(text, &end, 10);
    if (!is_read) {
        pursuit->fault = is_missing ? "is missing" : "cannot be read";
    } else if (is_unchanged(&status, &pursuit->stale)) {
        pursuit->fault = "is left from before it started";
    } else if (pid <= 0 || pid > INT32_MAX || !strchr(" \t\r\n", *end)) {
        pursuit->fault = "holds no pid";
    } else {
        pursuit->fault = "names no live process of its own";
        return (int)pid;
    }
    return NOMINEE_NOBODY;
}

static enum following follow_pid_file(struct launched *launch)
{
    return follow_nominee(launch, read_pid_file(launch->pursuit));
}

/* False, after saying so once, if its patience has run out. */
static bool await_pid_file(struct launched *launch)
{
    struct pursuit *pursuit = launch->pursuit;
    if (pursuit->waited_ms < PID_FILE_PATIENCE_MS) {
        uint64_t pause = LEAST_PAUSE_MS + pursuit->waited_ms / PAUSE_DIVISOR;
        pursuit->waited_ms += pause;
        alarm_set(pursuit->next_look, pause);
        return true;
    }
    if (!pursuit->has_complained && !child_main_is_named(launch->child))
        notice("%s: its pid_file %s %s", launch->node->name, pursuit->pid_file, pursuit->fault);
    pursuit->has_complained = true;
    return false;
}

/* Returns whether it has a new main process, or may yet get one. */
static bool seek_successor(struct launched *launch)
{
    const struct pursuit *pursuit = launch->pursuit;
    const struct section *section = launch->section;
    struct exit_status status = pursuit->status;
    bool is_clean =
        status.is_unknown || (!status.signal && section_is_success(section, status.code));
    bool is_first = child_main_pid(launch->child) == child_pid(launch->child);
    if (launch->stage == LAUNCH_ENDING ||
        (!is_clean && is_first && section->worker.ready == READY_FORK))
        return false;
    enum following result = pursuit->pid_file ? follow_pid_file(launch) : FOLLOWING_REFUSED;
    if (result != FOLLOWING_REFUSED)
        return result == FOLLOWING_ACCEPTED;
    if (pursuit->pid_file && is_clean && await_pid_file(launch))
        return true;
    /* A daemon may fork twice, so a clean exit hands the part on. Kept leftovers each stand alone.
     */
    bool hands_on = is_clean || (!is_first && section->worker.leftovers == LEFTOVERS_KEEP);
    return takes_what_is_left(section) && hands_on && !child_main_is_named(launch->child) &&
           follow_nominee(launch, NOMINEE_OLDEST_LEFT) == FOLLOWING_ACCEPTED;
}

bool follow_defers_exit(struct launched *launch, struct exit_status status)
{
    struct pursuit *pursuit = launch->pursuit;
    if (!pursuit)
        return false;
    pursuit->holds_exit = true;
    pursuit->status = status;
    pursuit->waited_ms = 0;
    if (seek_successor(launch))
        return true;
    pursuit->holds_exit = false;
    return false;
}

/* A master that has been named keeps its part until it ends, so that an upgrade can be undone. */
static bool lacks_name(const struct launched *launch)
{
    return launch->pursuit && launch->pursuit->pid_file && launch->stage == LAUNCH_SERVING &&
           (launch->pursuit->holds_exit || !child_main_is_named(launch->child));
}

static void on_next_look(void *context)
{
    struct launched *launch = context;
    struct pursuit *pursuit = launch->pursuit;
    if (!pursuit->holds_exit) {
        if (lacks_name(launch) && follow_pid_file(launch) != FOLLOWING_ACCEPTED)
            await_pid_file(launch);
    } else if (!seek_successor(launch)) {
        pursuit->holds_exit = false;
        launch_report_exit(launch, pursuit->status);
    }
}

void follow_catch_up(struct launched *launch)
{
    if (lacks_name(launch))
        follow_pid_file(launch);
}

void follow_update(struct launched *launch)
{
    if (lacks_name(launch) || (launch->pursuit && launch->pursuit->holds_exit))
        alarm_set(launch->pursuit->next_look, 0);
}
