#include "daemon/launch/keeper_link.h"

#include <errno.h>
#include <sys/signalfd.h>
#include <unistd.h>

#include "os/inherit.h"

static void flush(struct keeper_link *link, bool was_behind)
{
    relay_flush(&link->keeper->relay);
    bool is_behind = link->keeper->relay.out.length > 0;
    if (is_behind != was_behind)
        watch_change(link->watcher, &link->relay, is_behind ? EPOLLIN | EPOLLOUT : EPOLLIN);
}

void keeper_link_send(struct keeper_link *link, struct relay_message message)
{
    if (link->is_lost)
        return;
    bool was_behind = link->keeper->relay.out.length > 0;
    relay_queue(&link->keeper->relay, message);
    if (!was_behind)
        flush(link, false);
}

static void hear(struct keeper_link *link, struct relay_message message)
{
    switch (message.kind) {
    case RELAY_GONE:
        link->on_gone(link->gone_context, message.pid, message.name);
        break;
    case RELAY_SIGNAL:
        link->handlers.on_signal(link->handlers.context, message.value, true);
        break;
    case RELAY_HANGUP:
        link->handlers.on_hangup(link->handlers.context);
        break;
    case RELAY_CLAIM:
    case RELAY_SWEEP:
    case RELAY_SWEEP_OUTSIDE:
    case RELAY_KILL:
    case RELAY_ANNOUNCE:
        break;
    }
}

static void close_relay(struct keeper_link *link)
{
    watch_close(link->watcher, &link->relay);
    link->keeper->relay.fd = -1;
}

static void on_relay(struct watch *watch)
{
    struct keeper_link *link = CONTAINER_OF(watch, struct keeper_link, relay);
    struct relay *relay = &link->keeper->relay;
    if (!relay_fill(relay)) {
        link->is_lost = true;
        close_relay(link);
        link->handlers.on_lost(link->handlers.context);
        return;
    }
    flush(link, relay->out.length > 0);
    for (struct relay_message message; relay_next(relay, &message);)
        hear(link, message);
}

static void on_signal(struct watch *watch)
{
    struct keeper_link *link = CONTAINER_OF(watch, struct keeper_link, signals);
    struct signalfd_siginfo info;
    if (read(watch->fd, &info, sizeof info) == sizeof info)
        link->handlers.on_signal(link->handlers.context, (int)info.ssi_signo, false);
}

int keeper_link_open(struct keeper_link *link, struct keeper *keeper, struct watcher *watcher,
                     const struct keeper_handlers *handlers)
{
    *link = (struct keeper_link){
        .keeper = keeper, .watcher = watcher, .signals = NO_WATCH, .handlers = *handlers};
    int error = watch_open(watcher, &link->relay, keeper->relay.fd, EPOLLIN, on_relay);
    if (error)
        return error;
    int fd = open_signals(false);
    return fd < 0 ? -errno : watch_open(watcher, &link->signals, fd, EPOLLIN, on_signal);
}

void keeper_link_close(struct keeper_link *link)
{
    close_relay(link);
    watch_close(link->watcher, &link->signals);
}
