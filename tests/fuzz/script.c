#include "fuzz/script.h"

#include <errno.h>
#include <signal.h>
#include <stdio.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include "base/fd.h"
#include "daemon/control/server.h"
#include "daemon/control/verbs.h"
#include "daemon/messages/messaging.h"
#include "daemon/sockets.h"
#include "fuzz/puppets.h"
#include "fuzz/sandbox.h"
#include "os/endpoint.h"
#include "spec/load.h"
#include "wire/message.h"

enum {
    CONTROL_CLIENTS = 4,
    CLIENTS = 6,
    MAX_STEPS = 48,
    MAX_STEP_BYTES = 1024, /* so that no write can block */
    TURNS_PER_STEP = 4,
};

struct client {
    int fd;
    struct buf heard;
    bool has_sent_bytes; /* so what it has asked is not known */
    int open_requests;
    int open_messages[UINT8_MAX + 1]; /* by id */
};

struct theatre {
    struct daemon *daemon;
    struct logs *logs;
    struct sockets *sockets;
    struct launcher launcher;
    struct control *control;
    struct messaging *messaging;
    struct client clients[CLIENTS];
};

/* ---- What clients hear is well formed, and nothing is answered twice ---- */

static void check_frame(struct client *client, const struct frame *frame)
{
    struct wire_message message;
    if (frame->type == FRAME_ITEM || frame->type == FRAME_RESULT) {
        json_t *body = json_loadb(frame->payload, frame->size, JSON_ALLOW_NUL, NULL);
        REQUIRE(json_object_get(body, frame->type == FRAME_ITEM ? "kind" : "code"));
        json_decref(body);
        client->open_requests -= frame->type == FRAME_RESULT;
        REQUIRE(client->has_sent_bytes || client->open_requests >= 0);
        return;
    }
    REQUIRE(message_parse(frame, &message));
    REQUIRE(message.type >= MESSAGE_REPLY && message.type <= MESSAGE_NOTICE);
    /* 0 is also the id of a parting word. */
    if (!client->has_sent_bytes && message.id && message.type <= MESSAGE_DONE)
        REQUIRE(message.id <= UINT8_MAX && --client->open_messages[message.id] >= 0);
}

static void listen_to(struct client *client, bool is_framed)
{
    for (ssize_t size;
         client->fd >= 0 &&
         (size = recv(client->fd, buf_reserve(&client->heard, BUFSIZ), BUFSIZ, MSG_DONTWAIT)) > 0;)
        buf_commit(&client->heard, (size_t)size);
    while (is_framed) {
        struct frame frame;
        enum frame_status status =
            frame_parse(client->heard.data, client->heard.length, MESSAGE_MAX_PAYLOAD, &frame);
        if (status == FRAME_PARTIAL)
            return;
        REQUIRE(status == FRAME_WHOLE);
        check_frame(client, &frame);
        buf_consume(&client->heard, FRAME_HEADER_SIZE + frame.size);
    }
}

static void let_daemon_run(struct theatre *theatre)
{
    for (int i = 0; i < TURNS_PER_STEP; i++)
        uv_run(daemon_loop(theatre->daemon), UV_RUN_NOWAIT);
    for (size_t i = 0; i < CLIENTS; i++)
        listen_to(&theatre->clients[i], i < CONTROL_CLIENTS);
}

/* ---- Steps ---- */

static void say(int fd, struct buf *bytes)
{
    /* The daemon may have hung up, which is its right. */
    if (fd >= 0 && write(fd, bytes->data, bytes->length) < 0)
        REQUIRE(errno == EPIPE || errno == ECONNRESET);
    buf_free(bytes);
}

static uint8_t number_in(struct bytes text)
{
    unsigned number = 0;
    for (size_t i = 0; i < text.size; i++)
        number = number * 10 + (text.data[i] & 15);
    return (uint8_t)number;
}

/* Returns its id. */
static uint8_t compose_message(struct buf *out, struct bytes fields)
{
    struct wire_message message = {.type = number_in(cut(&fields, "|"))};
    message.id = number_in(cut(&fields, "|"));
    message.name = cut(&fields, "|");
    message.key = cut(&fields, "|");
    message.body = fields;
    message_append(out, &message);
    return (uint8_t)message.id;
}

static void connect_client(struct theatre *theatre, size_t number)
{
    int ends[2];
    if (number < CONTROL_CLIENTS) {
        REQUIRE(socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0, ends) == 0);
        server_adopt(theatre->control->server, ends[1]);
    } else {
        struct endpoint door;
        ends[0] = socket(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0);
        REQUIRE(endpoint_local(&door, sandbox_path("serve.sock")));
        if (connect(ends[0], &door.any, door.size) < 0)
            fd_close(&ends[0]);
    }
    theatre->clients[number].fd = ends[0];
}

static void dismiss(struct client *client)
{
    fd_close(&client->fd);
    buf_free(&client->heard);
    *client = (struct client){.fd = -1};
}

static void act_as_client(struct theatre *theatre, char action, size_t number, struct bytes text)
{
    struct client *client = &theatre->clients[number];
    if (action == 'h') {
        dismiss(client);
        return;
    }
    if (client->fd < 0)
        connect_client(theatre, number);
    struct buf out = {0};
    client->open_requests++;
    client->has_sent_bytes |= action == 'b';
    if (action == 'r')
        frame_append(&out, FRAME_REQUEST, text.data, text.size);
    else if (action == 'm')
        client->open_messages[compose_message(&out, text)]++;
    else
        buf_append(&out, text.data, text.size);
    say(client->fd, &out);
}

static void append_unread(struct buf *out, int fd)
{
    int size = 0;
    if (ioctl(fd, FIONREAD, &size) == 0 && size > 0 &&
        read(fd, buf_reserve(out, (size_t)size), (size_t)size) == size)
        buf_commit(out, (size_t)size);
}

static void act_as_worker(struct launcher *launcher, char action, size_t number, struct bytes text)
{
    struct puppet *puppet = &launcher->puppets[number];
    if (!puppet->launch)
        return;
    int *replies = puppet->ends.channel >= 0 ? &puppet->ends.channel : &puppet->ends.output;
    struct buf out = {0};
    if (action == 'x')
        puppet_exit(launcher, puppet, (struct exit_status){.code = number_in(text)});
    else if (action == 'c')
        fd_close(replies);
    else if (action == 'a')
        compose_message(&out, text);
    else
        buf_append(&out, text.data, text.size);
    if (action == 'q')
        append_unread(&out, puppet->ends.input);
    if (out.length)
        say(action == 'e'         ? puppet->log.err
            : puppet->has_channel ? *replies
                                  : puppet->log.out,
            &out);
    buf_free(&out);
}

static void take_step(struct theatre *theatre, struct bytes line)
{
    if (line.size < 2 || line.size > MAX_STEP_BYTES || !*line.data)
        return;
    char action = *line.data;
    size_t who = line.data[1] & 15;
    struct buf text = {0};
    cut(&line, " ");
    unescape(&text, line);
    struct bytes argument = {buf_text(&text), text.length};
    if (strchr("rmbh", action))
        act_as_client(theatre, action, who % CLIENTS, argument);
    else if (strchr("oqaecx", action))
        act_as_worker(&theatre->launcher, action, who % MAX_PUPPETS, argument);
    buf_free(&text);
    let_daemon_run(theatre);
}

/* ---- The daemon, in the order of daemon/run.c ---- */

static void open_theatre(struct theatre *theatre, struct spec *spec)
{
    struct buf error = {0};
    static struct legacy legacy;
    static struct settings settings;
    legacy.tree = tree_create(spec, 1);
    settings.given_config = (char *)spec->given_path;
    theatre->daemon = daemon_create(&legacy, &settings, NULL, getpid());
    REQUIRE(theatre->daemon);
    theatre->logs = logs_create(theatre->daemon);
    REQUIRE(theatre->logs);
    theatre->sockets = sockets_open(theatre->daemon);
    REQUIRE_OF(sockets_prepare(theatre->sockets, spec, &error), buf_text(&error));
    puppets_open(&theatre->launcher, theatre->daemon, theatre->logs);
    theatre->messaging =
        messaging_open(theatre->daemon, &theatre->launcher, theatre->logs, theatre->sockets);
    struct control_setup setup = {.logs = theatre->logs,
                                  .launcher = &theatre->launcher,
                                  .sockets = theatre->sockets,
                                  .messaging = theatre->messaging,
                                  .is_first = true};
    theatre->control = control_open(theatre->daemon, &setup);
    for (size_t i = 0; i < CLIENTS; i++)
        theatre->clients[i].fd = -1;
    daemon_post(theatre->daemon, &(struct event){.kind = EVENT_BOOT});
    let_daemon_run(theatre);
}

static void close_theatre(struct theatre *theatre)
{
    daemon_post(theatre->daemon, &(struct event){.kind = EVENT_ABORT});
    let_daemon_run(theatre);
    REQUIRE(theatre->launcher.has_tree_ended);
    daemon_halt(theatre->daemon);
    control_close(theatre->control);
    messaging_close(theatre->messaging);
    puppets_close(&theatre->launcher);
    sockets_close(theatre->sockets);
    logs_finish(theatre->logs);
    daemon_free(theatre->daemon);
    for (size_t i = 0; i < CLIENTS; i++) {
        listen_to(&theatre->clients[i], i < CONTROL_CLIENTS);
        dismiss(&theatre->clients[i]);
    }
}

void script_play(const char *config, const char *edited, struct bytes script)
{
    static struct spec *spec;
    if (!spec) {
        signal(SIGPIPE, SIG_IGN);
        /* Nothing can be made there, so no script meets what another has left. */
        setenv("COPPICE_STATE_DIR", "/dev/null", 1);
        struct diagnostics diagnostics = {0};
        sandbox_write("coppice.ini", bytes_of(config));
        spec = spec_load(sandbox_path("coppice.ini"), (struct dialect){0}, environ, &diagnostics);
        REQUIRE_OF(spec, diagnostics.list.items[0].text);
        diagnostics_free(&diagnostics);
        sandbox_write("coppice.ini", bytes_of(edited));
    }
    struct theatre theatre = {0};
    open_theatre(&theatre, spec);
    for (int i = 0; i < MAX_STEPS && script.size && !theatre.launcher.has_tree_ended; i++)
        take_step(&theatre, cut(&script, "\n"));
    close_theatre(&theatre);
}
