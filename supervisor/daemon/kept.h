/*
 * The supervisor's side of keeper/keeper.h. A process has one keeper, so this has no handle; where
 * there is none, as in a unit test, nothing is kept.
 */
#ifndef DAEMON_KEPT_H
#define DAEMON_KEPT_H

#include <uv.h>

#include "keeper/relay.h"
#include "os/proc.h"

/* ---- Descriptors that must outlive the supervisor ---- */

/* The keeper holds a copy under that name, with a number of the caller's, until kept_close(). */
void kept_hold(int fd, uint64_t note, const char *format, ...) PRINTF_LIKE(3, 4);
/* What an earlier supervisor left under that name, still held; or -1. `note` may be null. */
int kept_take(uint64_t *note, const char *format, ...) PRINTF_LIKE(2, 3);
/* Lets go of the keeper's copy alone. That is closed before the loop next sleeps. */
void kept_drop(int fd);
/* Both copies. Take it out of any epoll set first, since closing ours would not. */
void kept_close(int *fd);

/* ---- Children ---- */

struct kept_child {
    int pid;
    uint32_t pipe; /* the inode of its stderr */
    uint64_t launch;
    int main; /* see keeper/main_process.h */
    uint64_t main_started;
    bool is_named;
};

/* The process of that launch, which an earlier supervisor started; its pid is 0 if there is none.
 */
struct kept_child kept_take_child(uint64_t launch);
/* Closes the descriptors that nobody has taken. Gives each such child to `disown`. */
void kept_discard_rest(void (*disown)(void *context, struct kept_child child), void *context);

/* ---- The keeper itself ---- */

struct welcome {
    int keeper_pid;
    uint64_t given_file_limit;
    enum arrival arrival;
    const char *last_end; /* how the last supervisor ended, such as "was killed by SIGKILL" */
};

/* Waits for the list of what is kept. Null if the keeper is gone or speaks another language. */
const struct welcome *keeper_greet(int relay_fd);

/* Gets RELAY_SIGNAL, RELAY_STATUS and RELAY_GONE; and then null, if the keeper is killed. */
typedef void keeper_listener(void *context, const struct relay_message *message);

void keeper_listen(uv_loop_t *loop, keeper_listener *listener, void *context);
/* The loop must then run once more. */
void keeper_stop_listening(void);
void keeper_part(void);
bool keeper_is_lost(void);

/* It goes before the loop next sleeps. */
void keeper_tell(struct relay_message message);
/* The same at once, with `descriptor` unless that is -1. */
void keeper_tell_now(struct relay_message message, int descriptor);
/* Sends a RELAY_FOLLOW, and blocks until its answer. False if the keeper is gone. */
bool keeper_ask(struct relay_message order, struct relay_message *answer);
/* Blocks until RELAY_GO_ON, and appends its text to any `text`. False if the keeper is gone. */
bool keeper_await(struct buf *text);

/* Call it before a spawn. The child then calls keeper_introduce() itself, before its exec. */
void keeper_expect_child(uint64_t launch, uint32_t pipe);
void keeper_introduce(void);
/* Or else the keeper makes that child; see `ask_parent` in os/spawn.h. */
void keeper_fork_child(int socket);

#endif
