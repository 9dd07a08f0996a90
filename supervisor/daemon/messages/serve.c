/* `serve`: a socket on which any program sends lines, and reads the replies in order. */
#include <errno.h>
#include <fcntl.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <sys/socket.h>
#include <unistd.h>

#include "base/text.h"
#include "daemon/messages/internal.h"
#include "daemon/sockets.h"

#define ERROR_MARK "coppice-error"

enum {
    MAX_LINES_AHEAD = 8192,            /* of the oldest that is unanswered */
    MAX_EARLY_BYTES = 8 * 1024 * 1024, /* of replies that wait for an earlier one */
    ACCEPTS_AT_ONCE = 64,
    ACCEPT_PAUSE = 100 * MILLISECOND, /* when descriptors have run out */
};

struct serve_socket {
    struct list entry;
    struct messaging *messaging;
    struct descriptor *descriptor;
    struct reminder pause;
    char *name;
    bool is_tcp;
};

/* ---- Connections ---- */

static void format_error(struct buf *line, enum fault fault, struct bytes reason)
{
    buf_printf(line, ERROR_MARK "\t%s\t", fault_name(fault));
    text_plain(line, reason.data, reason.size);
}

void serve_answer(struct peer *peer, const struct answer *answer)
{
    struct bytes line = answer->body;
    struct buf error = {0};
    if (answer->fault)
        format_error(&error, answer->fault, answer->body);
    else if (bytes_have_newline(line))
        format_error(&error, FAULT_INVALID, bytes_of("the reply has a line break in it"));
    if (error.length > 0)
        line = bytes_in(&error);
    if (!reorder_has(&peer->replies, answer->id))
        reorder_put(&peer->replies, answer->id, line, &peer->out);
    if (error.storage)
        buf_free(&error);
    peer_touch(peer);
}

/* Takes no more lines, and hangs up after those that it has. */
static void stop_taking(struct peer *peer, enum fault fault, const char *reason)
{
    peer->has_input_ended = true;
    buf_clear(&peer->in);
    peer->scanned = 0;
    serve_answer(
        peer, &(struct answer){ANSWER_FAILURE, peer->lines_taken++, fault, NULL, bytes_of(reason)});
}

bool serve_is_crowded(const struct peer *peer)
{
    return peer->replies.early_bytes >= budget_limit(peer, MAX_EARLY_BYTES);
}

bool serve_has_room(const struct peer *peer)
{
    return peer->lines_taken - peer->replies.next < MAX_LINES_AHEAD && !serve_is_crowded(peer);
}

bool serve_is_through(const struct peer *peer)
{
    return peer->has_input_ended && peer->in.length == 0 && peer->out.length == 0 &&
           peer->replies.next == peer->lines_taken;
}

/* Any web page can make a browser send one to a loopback port, with lines of its choosing. */
static bool is_http_request(struct bytes line)
{
    static const char ending[] = " HTTP/1.1\r";
    size_t size = sizeof ending - 1;
    return line.size > size && memcmp(line.data + line.size - size, ending, size) == 0;
}

static void take_line(struct peer *peer, struct bytes line)
{
    if (peer->lines_taken == 0 && is_http_request(line)) {
        stop_taking(peer, FAULT_INVALID, "this address takes plain lines, not HTTP");
        return;
    }
    struct submission call = {
        .kind = SEND_CALL, .id = peer->lines_taken++, .body = bytes_without_cr(line)};
    if (call.body.size > MESSAGE_MAX_BODY)
        peer_fail(peer, call.id, FAULT_INVALID, "the line is longer than 16MB");
    else
        peer_submit(peer, bytes_in(&peer->target_name), &call);
}

bool serve_take(struct peer *peer)
{
    struct bytes line;
    if (peer->to_skip > 0 && !buf_take_line(&peer->in, &(size_t){0}, &line)) {
        buf_clear(&peer->in);
        return true;
    }
    peer->to_skip = 0;
    while (peer_may_send(peer) && buf_take_line(&peer->in, &peer->scanned, &line))
        take_line(peer, line);
    if (!peer_may_send(peer))
        return true;
    /* A sender that ends in the middle of a line may have been cut off. */
    if (peer->has_input_ended && peer->in.length > 0)
        stop_taking(peer, FAULT_INVALID, "the last line has no newline, so it was not sent");
    else if (peer->in.length > MESSAGE_MAX_BODY + 1)
        stop_taking(peer, FAULT_INVALID, "the line is longer than 16MB");
    return true;
}

/* ---- Listening ---- */

static void on_pause_over(void *owner)
{
    descriptor_watch(((struct serve_socket *)owner)->descriptor, UV_READABLE);
}

static void welcome(struct serve_socket *listening, int fd)
{
    if (listening->is_tcp)
        setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int));
    struct descriptor *descriptor = descriptor_open(listening->messaging->loop, fd);
    if (!descriptor)
        return;
    struct peer *peer = peer_open(listening->messaging, PEER_LINES, descriptor);
    buf_puts(&peer->target_name, listening->name);
    buf_text(&peer->target_name);
    if (listening->messaging->connections[PEER_LINES] > MAX_CONNECTIONS)
        stop_taking(peer, FAULT_BUSY, "too many connections; try again later");
}

static void on_connection(void *owner, int events)
{
    (void)events;
    struct serve_socket *listening = owner;
    messaging_stir(listening->messaging);
    for (int i = 0; i < ACCEPTS_AT_ONCE; i++) {
        int fd =
            accept4(descriptor_fd(listening->descriptor), NULL, NULL, SOCK_CLOEXEC | SOCK_NONBLOCK);
        if (fd >= 0) {
            welcome(listening, fd);
            continue;
        }
        if (errno != EAGAIN && errno != ECONNABORTED) {
            descriptor_watch(listening->descriptor, 0);
            reminder_set(&listening->pause, listening->messaging->loop, now_us() + ACCEPT_PAUSE,
                         on_pause_over, listening);
        }
        return;
    }
}

static void open_socket(struct messaging *messaging, const struct section *section)
{
    const struct address *address = &section->messages->serve;
    struct buf error = {0};
    struct serve_socket *listening = xcalloc(1, sizeof *listening);
    int fd = sockets_get(messaging->sockets, section, address, &error);
    if (fd >= 0 && (fd = fcntl(fd, F_DUPFD_CLOEXEC, 0)) >= 0)
        listening->descriptor = descriptor_open(messaging->loop, fd);
    descriptor_give_to(listening->descriptor, on_connection, listening);
    if (!listening->descriptor && !error.length)
        buf_printf(&error, "%s cannot serve on %s: %s", section->name, address->text,
                   strerror(errno));
    if (error.length)
        notice("%s", buf_text(&error));
    buf_free(&error);
    listening->messaging = messaging;
    listening->name = xstrdup(section->name);
    listening->is_tcp = address->kind == ADDRESS_TCP;
    descriptor_watch(listening->descriptor, UV_READABLE);
    list_append(&messaging->serve_sockets, &listening->entry);
}

static void close_socket(struct serve_socket *listening)
{
    list_remove(&listening->entry);
    descriptor_close(&listening->descriptor);
    reminder_close(&listening->pause);
    free(listening->name);
    free(listening);
}

void serve_close(struct messaging *messaging)
{
    LIST_EACH (it, &messaging->serve_sockets)
        close_socket(CONTAINER_OF(it, struct serve_socket, entry));
}

/* As for `listen`, a start makes the socket again if its file is gone. */
static void renew_socket(struct messaging *messaging, const struct section *section)
{
    LIST_EACH (it, &messaging->serve_sockets) {
        struct serve_socket *listening = CONTAINER_OF(it, struct serve_socket, entry);
        if (!strcmp(listening->name, section->name))
            close_socket(listening);
    }
    open_socket(messaging, section);
}

void serve_hear(struct messaging *messaging, const struct effect *effect)
{
    const struct node *node = effect->node;
    if (effect->kind == EFFECT_SPAWN && node->instance <= 1 && node->section->messages->serve.kind)
        renew_socket(messaging, node->section);
    if ((effect->kind != EFFECT_ADDED && effect->kind != EFFECT_UPDATED) || node->parent)
        return;
    serve_close(messaging);
    VEC_EACH (written, &node->section->spec->sections) {
        const struct section *section =
            tree_section_in_force(daemon_tree(messaging->daemon), *written);
        if (section->messages->serve.kind)
            open_socket(messaging, section);
    }
}
