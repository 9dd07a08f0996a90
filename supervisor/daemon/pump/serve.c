/* `serve`: a socket on which any program sends lines, and reads the replies in order. */
#include <errno.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <sys/socket.h>
#include <unistd.h>

#include "base/text.h"
#include "daemon/pump/internal.h"
#include "os/listen.h"

#define ERROR_MARK "coppice-error"

enum {
    SOCKET_MODE = 0660,
    MAX_LINES_AHEAD = 8192,            /* of the oldest that is unanswered */
    MAX_EARLY_BYTES = 8 * 1024 * 1024, /* of replies that wait for an earlier one */
    ACCEPTS_AT_ONCE = 64,
    ACCEPT_PAUSE = 100 * MILLISECOND, /* when descriptors have run out */
};

struct door {
    struct list entry;
    struct pump *pump;
    struct tap *tap;
    struct reminder pause;
    char *address, *path; /* the path is null for TCP */
    uint16_t port;
    char *name; /* null for one that a new spec has not claimed yet */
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
    return peer->replies.early_bytes >= MAX_EARLY_BYTES;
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
    struct submission call = {SEND_CALL, peer->lines_taken++, {0}, bytes_without_cr(line)};
    if (call.body.size > MESSAGE_MAX_BODY)
        peer_fail(peer, call.id, FAULT_INVALID, "the line is longer than 16MB");
    else
        peer_submit(peer, bytes_in(&peer->target_name), &call);
}

bool serve_take(struct peer *peer)
{
    struct bytes line;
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
    tap_watch(((struct door *)owner)->tap, UV_READABLE);
}

static void welcome(struct door *door, int fd)
{
    if (!door->path)
        setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int));
    struct peer *peer = peer_open(door->pump, PEER_LINES, fd);
    if (!peer)
        return;
    buf_puts(&peer->target_name, door->name);
    buf_text(&peer->target_name);
    if (door->pump->connections[PEER_LINES] > MAX_CONNECTIONS)
        stop_taking(peer, FAULT_BUSY, "too many connections; try again later");
}

static void on_knock(void *owner, int events)
{
    (void)events;
    struct door *door = owner;
    pump_stir(door->pump);
    for (int i = 0; i < ACCEPTS_AT_ONCE; i++) {
        int fd = accept4(tap_fd(door->tap), NULL, NULL, SOCK_CLOEXEC | SOCK_NONBLOCK);
        if (fd >= 0) {
            welcome(door, fd);
            continue;
        }
        if (errno != EAGAIN && errno != ECONNABORTED) {
            tap_watch(door->tap, 0);
            reminder_set(&door->pause, door->pump->loop, pump_clock() + ACCEPT_PAUSE, on_pause_over,
                         door);
        }
        return;
    }
}

static int bind_address(const struct section *section, struct buf *error)
{
    const struct address *address = &section->messages->serve;
    int fd = address->kind == ADDRESS_UNIX ? listen_unix(address->path, SOCKET_MODE)
                                           : listen_tcp(address->host, address->port);
    if (fd < 0)
        buf_printf(error, "%s%s:%u: %s cannot serve on %s: %s%s", error->length ? "\n" : "",
                   section->origin.file, section->origin.line, section->name, address->text,
                   strerror(-fd), listen_remedy(fd));
    return fd;
}

static struct door *find_door(const struct pump *pump, const struct address *address)
{
    LIST_EACH (it, &pump->doors) {
        struct door *door = CONTAINER_OF(it, struct door, entry);
        if (strcmp(door->address, address->text) == 0)
            return door;
    }
    return NULL;
}

static bool needs_door(const struct pump *pump, const struct section *section)
{
    const struct address *address = &section->messages->serve;
    return address->kind != ADDRESS_NONE && !find_door(pump, address);
}

static bool open_door(struct pump *pump, const struct section *section, struct buf *error)
{
    const struct address *address = &section->messages->serve;
    int fd = bind_address(section, error);
    if (fd < 0)
        return false;
    struct door *door = xcalloc(1, sizeof *door);
    door->pump = pump;
    door->address = xstrdup(address->text);
    door->path = address->kind == ADDRESS_UNIX ? xstrdup(address->path) : NULL;
    door->port = address->port;
    door->name = xstrdup(section->name);
    door->tap = tap_open(pump->loop, fd, on_knock, door);
    tap_watch(door->tap, UV_READABLE);
    list_append(&pump->doors, &door->entry);
    return true;
}

static void close_door(struct door *door)
{
    list_remove(&door->entry);
    tap_close(&door->tap);
    reminder_close(&door->pause);
    if (door->path)
        unlink_stale_socket(door->path);
    free(door->address);
    free(door->path);
    free(door->name);
    free(door);
}

bool doors_sync(struct pump *pump, const struct spec *spec, struct buf *error)
{
    LIST_EACH (it, &pump->doors) {
        struct door *door = CONTAINER_OF(it, struct door, entry);
        free(door->name);
        door->name = NULL;
    }
    VEC_EACH (section, &spec->sections) {
        const struct address *address = &(*section)->messages->serve;
        struct door *door = address->kind == ADDRESS_NONE ? NULL : find_door(pump, address);
        if (door && !door->name)
            door->name = xstrdup((*section)->name);
    }
    LIST_EACH (it, &pump->doors)
        if (!CONTAINER_OF(it, struct door, entry)->name)
            close_door(CONTAINER_OF(it, struct door, entry));

    bool are_bound = true;
    VEC_EACH (section, &spec->sections)
        if (needs_door(pump, *section))
            are_bound &= open_door(pump, *section, error);
    return are_bound;
}

void doors_close(struct pump *pump)
{
    LIST_EACH (it, &pump->doors)
        close_door(CONTAINER_OF(it, struct door, entry));
}

/* The same port on another host may only be in use because the old door is still open. */
static bool has_door_on_port(const struct pump *pump, const struct address *address)
{
    LIST_EACH (it, &pump->doors)
        if (address->kind == ADDRESS_TCP &&
            CONTAINER_OF(it, struct door, entry)->port == address->port)
            return true;
    return false;
}

bool doors_vet(void *context, const struct spec *spec, struct buf *error)
{
    const struct pump *pump = context;
    VEC_EACH (section, &spec->sections) {
        const struct address *address = &(*section)->messages->serve;
        if (!needs_door(pump, *section) || has_door_on_port(pump, address))
            continue;
        int fd = bind_address(*section, error);
        if (fd < 0)
            return false;
        close(fd);
        if (address->kind == ADDRESS_UNIX)
            unlink_stale_socket(address->path);
    }
    return true;
}
