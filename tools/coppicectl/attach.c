/* The verb attach. Output comes through the daemon; what is typed goes straight to the worker. */
#include "coppicectl/attach.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <sys/signalfd.h>
#include <unistd.h>

#include "base/base64.h"
#include "base/fd.h"
#include "coppicectl/console.h"
#include "coppicectl/exchange.h"

enum {
    CONTROL_C = 3,
    READ_SIZE = 4096,
    TYPED_MAX = 1 << 20, /* that the worker has yet to take */
    RECONNECTIONS_MAX = 3,
    STAYING = -1, /* in place of an outcome */
};

struct session {
    struct client *client;
    const struct wire_target *target;
    char *name;
    struct buf *error;
    struct console console;
    int64_t launch;
    int input; /* that launch's terminal or stdin, or -1 */
    struct buf typed;
    bool is_attached, has_input_ended;
    int reconnections; /* in a row */
    int outcome, ending_signal;
};

static void ask(struct session *session)
{
    int lines = session->is_attached ? 0 : console_rows();
    client_send(session->client,
                json_pack("{ss s[o] si sb}", "verb", "attach", "names",
                          json_from_text(session->name), "lines", lines, "terminal",
                          session->console.is_terminal && isatty(STDOUT_FILENO)));
}

/* If the launch is over already, the news of that is on its way. */
static void take_launch(struct session *session, int64_t launch)
{
    if (launch == session->launch && session->input >= 0)
        return;
    fd_close(&session->input);
    session->launch = launch;
    struct client client = {.patience_ms = QUICK_VERB_PATIENCE_MS};
    if ((client.fd = wire_connect(session->target, &client.error)) >= 0) {
        client_send(&client, json_pack("{ss sI}", "verb", "pipes", "launch", (json_int_t)launch));
        client_receive_descriptors(&client, &session->input, 1);
    }
    client_close(&client);
    if (session->input < 0)
        return;
    fcntl(session->input, F_SETFL, O_NONBLOCK);
    console_set_raw(&session->console, isatty(session->input));
    console_share_size(session->input, true);
}

static void take_end(struct session *session, const json_t *item)
{
    fd_close(&session->input);
    console_reset(&session->console);
    if (session->console.is_terminal)
        buf_clear(&session->typed);
    if (*reply_text(item, "signal"))
        console_say(&session->console, "%s was killed by SIG%s", session->name,
                    reply_text(item, "signal"));
    else
        console_say(&session->console, "%s exited with code %" PRId64, session->name,
                    reply_number(item, "code"));
}

static void take_welcome(struct session *session, const json_t *item)
{
    const char *state = reply_text(item, "state");
    bool runs = !strcmp(state, "running");
    free(session->name);
    session->name = xstrdup(reply_text(item, "name"));
    if (!session->is_attached && session->console.is_terminal)
        console_say(&session->console, "attached to %s%s%s%s; Ctrl-] leaves", session->name,
                    runs ? "" : " (", runs ? "" : state, runs ? "" : ")");
    session->is_attached = true;
    session->reconnections = 0;
}

static void take_output(struct session *session, const json_t *item)
{
    struct buf bytes = {0};
    base64_decode(&bytes, bytes_of(reply_text(item, "bytes")));
    if (!console_show(&session->console, bytes_in(&bytes), reply_flag(item, "terminal")))
        session->outcome = OUTCOME_DONE;
    buf_free(&bytes);
}

static void take_reply(struct session *session, enum reply_kind kind, const json_t *reply)
{
    if (kind == REPLY_BROKEN) {
        buf_puts(session->error, buf_text(&session->client->error));
        session->outcome = OUTCOME_NO_DAEMON;
    } else if (kind == REPLY_RESULT) {
        buf_puts(session->error, reply_text(reply, "error"));
        session->outcome = (int)reply_number(reply, "code");
    } else if (item_is(reply, "attached")) {
        take_welcome(session, reply);
    } else if (item_is(reply, "launch")) {
        take_launch(session, reply_number(reply, "launch"));
    } else if (item_is(reply, "ended")) {
        take_end(session, reply);
    } else if (item_is(reply, "output")) {
        take_output(session, reply);
    } else if (item_is(reply, "lost")) {
        console_say(&session->console, "fell behind and missed %" PRId64 " bytes",
                    reply_number(reply, "count"));
    }
}

/* The supervisor has crashed, and the keeper holds the socket for the next. */
static void reconnect(struct session *session)
{
    client_close(session->client);
    if (session->reconnections++ < RECONNECTIONS_MAX)
        session->client->fd = wire_connect(session->target, session->error);
    if (session->client->fd >= 0) {
        ask(session);
        return;
    }
    if (!session->error->length)
        buf_puts(session->error, "the daemon went away");
    session->outcome = OUTCOME_NO_DAEMON;
}

static void hear(struct session *session)
{
    client_read(session->client);
    while (session->outcome == STAYING && client_has_reply(session->client)) {
        json_t *reply;
        enum reply_kind kind = client_receive(session->client, &reply);
        take_reply(session, kind, reply);
        json_decref(reply);
    }
    if (session->outcome == STAYING && session->client->has_ended)
        reconnect(session);
}

static void pass_typed(struct session *session)
{
    if (session->input < 0 || !session->typed.length)
        return;
    ssize_t count = write(session->input, session->typed.data, session->typed.length);
    if (count > 0)
        buf_consume(&session->typed, (size_t)count);
    if (count > 0 || errno == EAGAIN || errno == EINTR)
        return;
    if (session->console.is_terminal) {
        console_say(&session->console, "%s no longer reads its input", session->name);
        buf_clear(&session->typed);
    } else {
        buf_printf(session->error, "%s no longer reads its input", session->name);
        session->outcome = OUTCOME_FAILED;
    }
}

/* The end of our input is never passed on: the worker would take it for an order to exit. */
static void read_typed(struct session *session)
{
    char bytes[READ_SIZE];
    ssize_t count = read(STDIN_FILENO, bytes, sizeof bytes);
    if (count < 0 && (errno == EAGAIN || errno == EINTR))
        return;
    session->has_input_ended = count <= 0;
    size_t size = count > 0 ? (size_t)count : 0;
    if (!session->console.is_terminal) {
        buf_append(&session->typed, bytes, size);
        return;
    }
    const char *leaving = memchr(bytes, LEAVING_KEY, size);
    if (!size || leaving || (session->input < 0 && memchr(bytes, CONTROL_C, size)))
        session->outcome = OUTCOME_DONE;
    if (session->input >= 0 && session->typed.length < TYPED_MAX)
        buf_append(&session->typed, bytes, leaving ? (size_t)(leaving - bytes) : size);
}

static void take_signal(struct session *session)
{
    struct signalfd_siginfo info;
    if (read(session->console.signals, &info, sizeof info) != sizeof info)
        return;
    if (info.ssi_signo == SIGWINCH) {
        console_share_size(session->input, false);
    } else if (info.ssi_signo != SIGPIPE) {
        session->outcome = OUTCOME_DONE;
        session->ending_signal = info.ssi_signo == SIGINT ? 0 : (int)info.ssi_signo;
    }
}

static void take_turn(struct session *session)
{
    /* A terminal is always read, or a worker that takes nothing would keep us from leaving. */
    bool reads = session->is_attached && !session->has_input_ended &&
                 (session->console.is_terminal || session->typed.length < READ_SIZE);
    struct pollfd watched[] = {{session->client->fd, POLLIN, 0},
                               {reads ? STDIN_FILENO : -1, POLLIN, 0},
                               {session->console.signals, POLLIN, 0},
                               {session->typed.length ? session->input : -1, POLLOUT, 0}};
    uint64_t deadline = session->client->deadline_ms;
    int left = client_ms_left(session->client);
    poll(watched, COUNT_OF(watched), left);
    if (watched[0].revents)
        hear(session);
    if (watched[1].revents && session->outcome == STAYING)
        read_typed(session);
    if (watched[2].revents)
        take_signal(session);
    if (session->outcome <= OUTCOME_DONE)
        pass_typed(session);
    if (session->outcome != STAYING || (deadline ? left != 0 : !session->has_input_ended))
        return;
    if (session->is_attached && !session->typed.length) {
        session->outcome = OUTCOME_DONE;
    } else if (deadline) {
        buf_printf(session->error, "timed out before %s had taken its input", session->name);
        session->outcome = OUTCOME_FAILED;
    }
}

int attach(struct client *client, const struct wire_target *target, const char *name,
           struct buf *error)
{
    struct session session = {.client = client,
                              .target = target,
                              .name = xstrdup(name),
                              .error = error,
                              .input = -1,
                              .outcome = STAYING};
    console_open(&session.console);
    ask(&session);
    while (session.outcome == STAYING)
        take_turn(&session);
    if (session.outcome == OUTCOME_DONE && session.typed.length && !session.console.is_terminal) {
        buf_printf(error, "%s did not take all of the input", session.name);
        session.outcome = OUTCOME_FAILED;
    }
    console_reset(&session.console);
    if (session.is_attached && session.console.is_terminal)
        console_say(&session.console, "left %s", session.name);
    console_close(&session.console);
    fd_close(&session.input);
    client_close(client);
    buf_free(&session.typed);
    free(session.name);
    if (session.ending_signal)
        raise(session.ending_signal);
    return session.outcome;
}

static int run_attach(struct invocation *invocation)
{
    int outcome = invocation_connect(invocation);
    struct buf error = {0};
    if (outcome == OUTCOME_DONE)
        outcome =
            attach(&invocation->client, &invocation->target, invocation->arguments[0], &error);
    if (error.length)
        complain(OUTCOME_FAILED, "%s", buf_text(&error));
    buf_free(&error);
    return outcome;
}

static const struct verb verbs[] = {
    {.name = "attach",
     .arguments = "NAME",
     .min_arguments = 1,
     .max_arguments = 1,
     .summary = "Type into a worker, and see what it writes",
     .help =
         "For a worker with `tty = true` or `stdin = open`. Ctrl-] leaves, and the worker runs\n"
         "on. Its health checks rest meanwhile. With input from a pipe or a file, attach\n"
         "leaves when that ends, or with --timeout, after that long.\n",
     .run = run_attach},
};

VERB_AREA(24, "Controlling", "docs/coppicectl.md", verbs)
