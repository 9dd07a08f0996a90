#include "daemon/kept.h"

#include <fcntl.h>
#include <poll.h>

#include "base/fd.h"
#include "base/table.h"
#include "daemon/watch.h"

struct inherited {
    int fd;
    uint64_t note;
    char name[];
};

static struct {
    struct relay relay;
    struct welcome welcome;
    struct buf last_end;
    struct table descriptors;       /* not taken yet, by name */
    struct table children;          /* likewise, by launch */
    VEC(struct kept_child) helpers; /* children that are no launch */
    struct relay_message next_child;

    struct watch watch;
    uv_prepare_t before_sleep;
    keeper_listener *listener;
    void *context;
} tie = {.relay.fd = -1};

bool keeper_is_lost(void)
{
    return tie.relay.fd < 0;
}

void keeper_tell(struct relay_message message)
{
    if (!keeper_is_lost())
        relay_queue(&tie.relay, message);
}

void keeper_tell_now(struct relay_message message, int descriptor)
{
    keeper_tell(message);
    relay_send(&tie.relay, descriptor);
}

void keeper_expect_child(uint64_t launch, uint32_t pipe)
{
    tie.next_child = (struct relay_message){RELAY_CHILD, .number = launch, .pipe = pipe};
    relay_make_room(&tie.relay);
}

void keeper_introduce(void)
{
    tie.next_child.pid = getpid();
    keeper_tell_now(tie.next_child, -1);
}

void keeper_fork_child(int socket)
{
    tie.next_child.kind = RELAY_FORK;
    keeper_tell_now(tie.next_child, socket);
}

/* ---- Descriptors and children ---- */

void kept_hold(int fd, uint64_t note, const char *format, ...)
{
    struct buf name = {0};
    va_list arguments;
    va_start(arguments, format);
    buf_vprintf(&name, format, arguments);
    va_end(arguments);
    keeper_tell_now(
        (struct relay_message){RELAY_HOLD, .value = fd, .number = note, .text = bytes_in(&name)},
        fd);
    buf_free(&name);
}

int kept_take(uint64_t *note, const char *format, ...)
{
    if (!tie.descriptors.count)
        return -1;
    struct buf name = {0};
    va_list arguments;
    va_start(arguments, format);
    buf_vprintf(&name, format, arguments);
    va_end(arguments);
    struct inherited *inherited = table_remove_name(&tie.descriptors, buf_text(&name));
    int fd = inherited ? inherited->fd : -1;
    if (inherited && note)
        *note = inherited->note;
    free(inherited);
    buf_free(&name);
    return fd;
}

void kept_drop(int fd)
{
    if (fd >= 0)
        keeper_tell((struct relay_message){RELAY_DROP, .value = fd});
}

void kept_close(int *fd)
{
    kept_drop(*fd);
    fd_close(fd);
}

struct kept_child kept_take_child(uint64_t launch)
{
    struct kept_child *kept = table_remove(&tie.children, &launch, sizeof launch);
    struct kept_child child = kept ? *kept : (struct kept_child){0};
    free(kept);
    return child;
}

void kept_discard_rest(void (*disown)(void *context, struct kept_child child), void *context)
{
    size_t cursor = 0;
    for (struct inherited *inherited; (inherited = table_next(&tie.descriptors, &cursor));) {
        kept_close(&inherited->fd);
        free(inherited);
    }
    table_free(&tie.descriptors);
    cursor = 0;
    for (struct kept_child *child; (child = table_next(&tie.children, &cursor)); free(child))
        VEC_PUSH(&tie.helpers, *child);
    table_free(&tie.children);
    VEC_EACH (child, &tie.helpers)
        if (disown)
            disown(context, *child);
    VEC_FREE(&tie.helpers);
}

static void inherit_descriptor(const struct relay_message *message)
{
    struct inherited *inherited = xcalloc(1, sizeof *inherited + message->text.size + 1);
    *inherited = (struct inherited){message->value, message->number};
    memcpy(inherited->name, message->text.data, message->text.size);
    fcntl(inherited->fd, F_SETFD, FD_CLOEXEC);
    /* The last supervisor died between holding its replacement and dropping it. */
    int older = kept_take(NULL, "%s", inherited->name);
    kept_close(&older);
    table_put_name(&tie.descriptors, inherited->name, inherited);
}

static void inherit_child(const struct relay_message *message)
{
    struct kept_child child = {message->pid,  message->pipe,         message->number,
                               message->main, message->main_started, message->value};
    if (!child.launch) {
        VEC_PUSH(&tie.helpers, child);
        return;
    }
    struct kept_child *kept = memcpy(xmalloc(sizeof *kept), &child, sizeof child);
    table_put(&tie.children, &kept->launch, sizeof kept->launch, kept);
}

/* ---- Listening ---- */

static bool await_message(struct relay_message *message)
{
    while (!relay_next(&tie.relay, message)) {
        poll(&(struct pollfd){.fd = tie.relay.fd, .events = POLLIN}, 1, -1);
        if (!relay_fill(&tie.relay))
            return false;
    }
    return true;
}

const struct welcome *keeper_greet(int relay_fd)
{
    struct relay_message message;
    tie.relay.fd = relay_fd;
    tie.welcome.keeper_pid = getppid();
    if (fcntl(relay_fd, F_SETFD, FD_CLOEXEC) < 0 || !await_message(&message) ||
        message.kind != RELAY_HELLO || message.value != RELAY_VERSION)
        return NULL;
    tie.welcome.given_file_limit = message.number;
    while (await_message(&message)) {
        if (message.kind == RELAY_HELD) {
            inherit_descriptor(&message);
        } else if (message.kind == RELAY_RUNS) {
            inherit_child(&message);
        } else if (message.kind == RELAY_ARRIVAL) {
            buf_append(&tie.last_end, message.text.data, message.text.size);
            tie.welcome.last_end = buf_text(&tie.last_end);
            tie.welcome.arrival = (enum arrival)message.value;
            return &tie.welcome;
        }
    }
    return NULL;
}

static bool await_kind(enum relay_kind kind, struct relay_message *message, struct buf *text)
{
    struct relay others = {0};
    bool has_come;
    while ((has_come = !keeper_is_lost() && await_message(message)) && message->kind != kind)
        relay_queue(&others, *message);
    if (has_come && text)
        buf_append(text, message->text.data, message->text.size);
    /* They go back in front of what is still unread. */
    buf_append(&others.out, tie.relay.in.data, tie.relay.in.length);
    buf_free(&tie.relay.in);
    tie.relay.in = others.out;
    return has_come;
}

bool keeper_await(struct buf *text)
{
    return await_kind(RELAY_GO_ON, &(struct relay_message){0}, text);
}

bool keeper_ask(struct relay_message order, struct relay_message *answer)
{
    keeper_tell_now(order, -1);
    return await_kind(RELAY_FOLLOWING, answer, NULL);
}

static void hear_all(void)
{
    struct relay_message message;
    while (relay_next(&tie.relay, &message))
        tie.listener(tie.context, &message);
}

static void on_readable(struct watch *watch)
{
    if (relay_fill(&tie.relay)) {
        hear_all();
        return;
    }
    watch_end(watch);
    relay_close(&tie.relay);
    tie.listener(tie.context, NULL);
}

static void on_sleep(uv_prepare_t *prepare)
{
    (void)prepare;
    hear_all();
    relay_send(&tie.relay, -1);
}

void keeper_listen(uv_loop_t *loop, keeper_listener *listener, void *context)
{
    tie.listener = listener;
    tie.context = context;
    watch_begin(loop, &tie.watch, tie.relay.fd, UV_READABLE, on_readable);
    /* libuv runs these newest first, so what any other one tells the keeper goes in this turn. */
    uv_prepare_init(loop, &tie.before_sleep);
    uv_prepare_start(&tie.before_sleep, on_sleep);
}

void keeper_stop_listening(void)
{
    watch_end(&tie.watch);
    uv_close((uv_handle_t *)&tie.before_sleep, NULL);
}

void keeper_part(void)
{
    relay_send(&tie.relay, -1);
    relay_close(&tie.relay);
    kept_discard_rest(NULL, NULL);
    buf_free(&tie.last_end);
}
