#include "conductor.h"

#include <errno.h>
#include <stdlib.h>
#include <sys/epoll.h>
#include <sys/socket.h>
#include <sys/timerfd.h>
#include <unistd.h>

#include "base/socket.h"
#include "channel.h"
#include "clock.h"
#include "mailbox.h"
#include "timers.h"

enum { BEATS_PER_WATCHDOG = 4 };

struct conductor {
    struct coppice *runtime;
    int alarm_fd;
    uint64_t alarm, stop_deadline;

    int notify_fd;
    struct sockaddr_un notify_address;
    socklen_t notify_size;
    uint64_t beat_period, next_beat;
};

struct conductor *conductor_new(struct coppice *runtime)
{
    struct conductor *conductor = xcalloc(1, sizeof *conductor);
    conductor->runtime = runtime;
    conductor->alarm_fd = conductor->notify_fd = -1;
    conductor->alarm = conductor->stop_deadline = conductor->next_beat = NEVER;
    return conductor;
}

void conductor_free(struct conductor *conductor)
{
    if (conductor->alarm_fd >= 0)
        close(conductor->alarm_fd);
    if (conductor->notify_fd >= 0)
        close(conductor->notify_fd);
    free(conductor);
}

static int open_heartbeat(struct conductor *conductor)
{
    const char *path = getenv("NOTIFY_SOCKET"), *usec = getenv("WATCHDOG_USEC");
    uint64_t watchdog = usec ? strtoull(usec, NULL, 10) * NS_PER_US : 0;
    if (!path || !watchdog || !channel_is_inherited(conductor->runtime->channel))
        return 0;
    conductor->notify_size = socket_name_parse(path, &conductor->notify_address);
    if (!conductor->notify_size)
        return error_set(-ENAMETOOLONG, "NOTIFY_SOCKET is too long for a socket: %s", path);
    conductor->notify_fd = socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    if (conductor->notify_fd < 0)
        return error_set(-errno, "cannot make a socket for the heartbeat: %s", strerror(errno));
    conductor->beat_period = watchdog / BEATS_PER_WATCHDOG;
    conductor->next_beat = 0;
    return 0;
}

int conductor_open(struct conductor *conductor)
{
    conductor->alarm_fd = timerfd_create(CLOCK_MONOTONIC, TFD_CLOEXEC | TFD_NONBLOCK);
    if (conductor->alarm_fd < 0)
        return error_set(-errno, "cannot make a timer: %s", strerror(errno));
    int error = agent_watch(conductor->runtime->agents, AGENT_CONDUCTOR, conductor->alarm_fd,
                            EPOLLIN | EPOLLET);
    return error < 0 ? error : open_heartbeat(conductor);
}

/* On a shared thread a hung handler stops the conductor too; on any other it has to look. */
static void beat(struct conductor *conductor, uint64_t now)
{
    static const char alive[] = "WATCHDOG=1";
    conductor->next_beat = now + conductor->beat_period;
    if (!scheduler_is_stuck(conductor->runtime->scheduler))
        sendto(conductor->notify_fd, alive, sizeof alive - 1, MSG_NOSIGNAL,
               (const struct sockaddr *)&conductor->notify_address, conductor->notify_size);
}

static void follow_stop(struct conductor *conductor, uint64_t now)
{
    struct coppice *runtime = conductor->runtime;
    if (conductor->stop_deadline == NEVER)
        conductor->stop_deadline = now + (uint64_t)runtime->options.drain_ms * NS_PER_MS;
    bool is_draining = runtime->unfinished && !runtime->cannot_drain;
    if (is_draining && now < conductor->stop_deadline)
        return;
    if (is_draining)
        error_print("stopping with messages unfinished after %u ms", runtime->options.drain_ms);
    runtime->phase = PHASE_STOPPED;
    agents_nudge_all(runtime->agents);
}

static uint64_t earlier(uint64_t a, uint64_t b)
{
    return a < b ? a : b;
}

static void set_alarm(struct conductor *conductor, uint64_t when)
{
    if (when == conductor->alarm)
        return;
    conductor->alarm = when;
    struct itimerspec setting = {.it_value = timespec_of(when == NEVER ? 0 : when)};
    timerfd_settime(conductor->alarm_fd, TFD_TIMER_ABSTIME, &setting, NULL);
}

int conductor_step(struct coppice *runtime, bool nudged)
{
    struct conductor *conductor = runtime->conductor;
    if (!nudged && conductor->alarm == NEVER)
        return 0;
    uint64_t now = now_ns();
    bool is_due = now >= conductor->alarm;
    if (!nudged && !is_due)
        return 0;

    uint64_t next_timer = timers_fire(runtime->timers, now);
    if (now >= conductor->next_beat)
        beat(conductor, now);
    if (runtime->stop_asked)
        follow_stop(conductor, now);
    set_alarm(conductor,
              earlier(next_timer, earlier(conductor->next_beat, conductor->stop_deadline)));
    return is_due;
}
