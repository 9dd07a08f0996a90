#include "keeper/exits.h"

#include <sys/epoll.h>

#include "base/fd.h"
#include "os/orphans.h"

enum { EVENTS_AT_ONCE = 256 };

void exits_open(struct exits *exits)
{
    *exits = (struct exits){.fd = epoll_create1(EPOLL_CLOEXEC)};
    list_init(&exits->watched);
    list_init(&exits->due);
    list_init(&exits->unwatched);
}

void exits_close(struct exits *exits)
{
    fd_close(&exits->fd);
}

static void move_to(struct list *list, struct main_process *main)
{
    list_remove(&main->entry);
    list_append(list, &main->entry);
}

void exits_watch(struct exits *exits, struct main_process *main)
{
    struct epoll_event event = {EPOLLIN | EPOLLONESHOT, {.ptr = main}};
    bool is_watched = epoll_ctl(exits->fd, EPOLL_CTL_ADD, main->pidfd, &event) == 0;
    exits->pidfds += main->pidfd >= 0;
    list_append(is_watched ? &exits->watched : &exits->due, &main->entry);
}

static void close_pidfd(struct exits *exits, struct main_process *main)
{
    if (main->pidfd < 0)
        return;
    /* A fork may hold a copy, which would keep it in the set. */
    epoll_ctl(exits->fd, EPOLL_CTL_DEL, main->pidfd, NULL);
    fd_close(&main->pidfd);
    exits->pidfds--;
}

void exits_forget(struct exits *exits, struct main_process *main)
{
    close_pidfd(exits, main);
    list_remove(&main->entry);
}

void exits_repeat(struct exits *exits, struct main_process *main)
{
    list_append_once(&exits->due, &main->entry);
}

bool exits_spare_descriptor(struct exits *exits)
{
    if (list_is_empty(&exits->watched))
        return false;
    struct main_process *newest = CONTAINER_OF(exits->watched.prev, struct main_process, entry);
    close_pidfd(exits, newest);
    move_to(&exits->due, newest);
    return true;
}

void exits_read(struct exits *exits)
{
    struct epoll_event events[EVENTS_AT_ONCE];
    int count = epoll_wait(exits->fd, events, EVENTS_AT_ONCE, 0);
    for (int i = 0; i < count; i++) {
        struct main_process *main = events[i].data.ptr;
        if (main->pid == main->child)
            close_pidfd(exits, main);
        move_to(&exits->due, main);
    }
}

void exits_note_sigchld(struct exits *exits)
{
    LIST_EACH (entry, &exits->unwatched)
        move_to(&exits->due, CONTAINER_OF(entry, struct main_process, entry));
}

void exits_tell(struct exits *exits, struct relay *relay)
{
    LIST_EACH (entry, &exits->due) {
        struct main_process *main = CONTAINER_OF(entry, struct main_process, entry);
        struct relay_message end = {RELAY_STATUS, .pid = main->child};
        if (main_process_read_end(main, &end)) {
            relay_queue(relay, end);
            list_remove(entry);
        } else if (main->pid == main->child) {
            move_to(&exits->unwatched, main);
        }
    }
}

int exits_timeout(const struct exits *exits)
{
    /* These are descendants, of whose end no SIGCHLD may tell. */
    return list_is_empty(&exits->due) ? -1 : LOOK_AGAIN_MS;
}
