#include "nats/link.h"

#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <sys/eventfd.h>
#include <sys/random.h>
#include <sys/signalfd.h>
#include <unistd.h>

#include "base/bounds.h"
#include "nats/dial.h"
#include "nats/secret.h"

enum {
    MOST_NONCES = 8,
    RECONNECT_PAUSE_MS = 200,
    /* A server that has gone silent is given up after three of these. */
    PING_INTERVAL_MS = 4000,
    WRITE_DEADLINE_MS = 10 * 1000,
    CLOSING_PATIENCE_MS = 250,
    REPLY_SUBJECT_SIZE = 96,
};

/* ---- On libnats's threads ---- */

static void post(struct link *link, struct parcel parcel)
{
    pthread_mutex_lock(&link->lock);
    bool is_first = link->parcels.count == 0, is_closing = link->is_closing;
    if (!is_closing)
        VEC_PUSH(&link->parcels, parcel);
    pthread_mutex_unlock(&link->lock);
    if (is_closing)
        parcel_free(&parcel);
    else if (is_first)
        eventfd_write(link->wake_fd, 1);
}

static void on_message(natsConnection *connection, natsSubscription *subscription, natsMsg *message,
                       void *context)
{
    (void)connection, (void)subscription;
    const struct listener *listener = context;
    struct parcel parcel = {.topic = listener->topic, .message = message};
    if (parcel.topic == TOPIC_ANSWER) {
        char *rest = NULL;
        const char *ticket = strrchr(natsMsg_GetSubject(message), '.') + 1;
        parcel.question = (enum question)strtoul(ticket, &rest, 10);
        parcel.number = strtoull(rest + (*rest != '\0'), NULL, 10);
    }
    post(listener->link, parcel);
}

static void on_down(natsConnection *connection, void *context)
{
    struct link *link = context;
    if (!natsConnection_IsClosed(connection))
        post(link, (struct parcel){
                       .topic = TOPIC_DOWN,
                       .text = xasprintf("lost the server; waiting for %s", link->where.data)});
}

static void on_up(natsConnection *connection, void *link)
{
    (void)connection;
    post(link, (struct parcel){.topic = TOPIC_UP, .text = xstrdup("connected again")});
}

static void on_broken(natsConnection *connection, void *link)
{
    const char *reason = NULL;
    natsStatus status = natsConnection_GetLastError(connection, &reason);
    post(link, (struct parcel){
                   .topic = TOPIC_BROKEN,
                   .text = xasprintf("the server refuses this client: %s",
                                     reason && *reason ? reason : natsStatus_GetText(status))});
}

/* Any other error shows as a lost connection or a missing answer, and is dealt with as that. */
static void on_error(natsConnection *connection, natsSubscription *subscription, natsStatus status,
                     void *link)
{
    (void)subscription;
    if (status == NATS_NOT_PERMITTED)
        on_broken(connection, link);
}

/* ---- Opening and closing ---- */

static int catch_signals(void)
{
    static const int numbers[] = {SIGINT, SIGTERM, SIGHUP};
    sigset_t caught;
    sigemptyset(&caught);
    for (size_t i = 0; i < COUNT_OF(numbers); i++) {
        struct sigaction action;
        if (sigaction(numbers[i], NULL, &action) == 0 && action.sa_handler != SIG_IGN)
            sigaddset(&caught, numbers[i]);
    }
    pthread_sigmask(SIG_BLOCK, &caught, NULL);
    return signalfd(-1, &caught, SFD_CLOEXEC | SFD_NONBLOCK);
}

void link_release_signals(void)
{
    sigset_t none;
    sigemptyset(&none);
    pthread_sigmask(SIG_SETMASK, &none, NULL);
}

/* libnats ignores SIGPIPE, so the end that `| head` brings is put off until all is tidy. */
static void restore_pipe_signal(const struct link *link)
{
    sigaction(SIGPIPE, &link->pipe_action, NULL);
    struct pollfd output = {.fd = STDOUT_FILENO};
    if (ferror(stdout) && poll(&output, 1, 0) > 0)
        raise(SIGPIPE);
}

void link_die_of(int signal_number)
{
    link_release_signals();
    raise(signal_number);
    _exit(OUTCOME_FAILED); /* as PID 1, which that does not end */
}

static void set_behaviour(struct link *link)
{
    natsOptions *options = link->options;
    natsOptions_SetName(options, program.name);
    natsOptions_SetTimeout(options, LINK_PATIENCE_MS);
    natsOptions_SetMaxReconnect(options, -1);
    natsOptions_SetReconnectWait(options, RECONNECT_PAUSE_MS);
    natsOptions_SetPingInterval(options, PING_INTERVAL_MS);
    natsOptions_SetWriteDeadline(options, WRITE_DEADLINE_MS);
    /* Otherwise each message lingers for a millisecond, three times over in a job. */
    natsOptions_SetSendAsap(options, true);
    natsOptions_SetDisconnectedCB(options, on_down, link);
    natsOptions_SetReconnectedCB(options, on_up, link);
    natsOptions_SetClosedCB(options, on_broken, link);
    natsOptions_SetErrorHandler(options, on_error, link);
}

int link_open(struct link *link, const struct invocation *invocation)
{
    *link = (struct link){.signal_fd = catch_signals(),
                          .wake_fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK),
                          .lock = PTHREAD_MUTEX_INITIALIZER};
    sigaction(SIGPIPE, NULL, &link->pipe_action);
    /* libnats's own inboxes come from a seed of 32 bits, too few to tell all callers apart. */
    uint64_t random[2];
    if (link->signal_fd < 0 || link->wake_fd < 0 || natsOptions_Create(&link->options) != NATS_OK ||
        getrandom(random, sizeof random, 0) != sizeof random)
        return complain(OUTCOME_FAILED, "cannot start libnats: %s", strerror(errno));
    snprintf(link->inbox, sizeof link->inbox, INBOX_PREFIX "%016" PRIx64 "%016" PRIx64, random[0],
             random[1]);
    link->token = strrchr(link->inbox, '.') + 1;
    set_behaviour(link);
    int outcome = dial_prepare(invocation, link->options, &link->where);
    buf_text(&link->where);
    return outcome;
}

void link_close(struct link *link)
{
    pthread_mutex_lock(&link->lock);
    link->is_closing = true;
    pthread_mutex_unlock(&link->lock);
    for (struct parcel parcel; link_take(link, &parcel);)
        parcel_free(&parcel);
    /* libnats leaks a message that is still on its way when it shuts down. */
    for (size_t i = 0; link->is_online && i < COUNT_OF(link->listeners); i++)
        natsSubscription_DrainTimeout(link->listeners[i].subscription, CLOSING_PATIENCE_MS);
    for (size_t i = 0; link->is_online && i < COUNT_OF(link->listeners); i++)
        natsSubscription_WaitForDrainCompletion(link->listeners[i].subscription,
                                                CLOSING_PATIENCE_MS);
    natsConnection_Close(link->connection);
    for (size_t i = 0; i < COUNT_OF(link->listeners); i++)
        natsSubscription_Destroy(link->listeners[i].subscription);
    natsConnection_Destroy(link->connection);
    natsOptions_Destroy(link->options);
    /* Until its threads have ended, they may use the rest. */
    if (nats_CloseAndWait(LINK_PATIENCE_MS) == NATS_TIMEOUT)
        return;
    VEC_FREE(&link->parcels);
    buf_free(&link->where);
    close(link->signal_fd);
    close(link->wake_fd);
    restore_pipe_signal(link);
}

int link_connect(struct link *link, struct buf *error)
{
    natsStatus status;
    int nonces = 0;
    do
        status = natsConnection_Connect(&link->connection, link->options);
    while (secret_take_declined_nonce() && status != NATS_OK && ++nonces < MOST_NONCES);
    const char *where = link->where.data;
    if (status == NATS_OK) {
        char *answers = xasprintf("%s.answers.*", link->inbox);
        link->is_online = true;
        link_listen(link, TOPIC_ANSWER, answers);
        free(answers);
        return OUTCOME_DONE;
    }
    if (status == NATS_CONNECTION_AUTH_FAILED) {
        buf_printf(error, "%s refused the login; `%s --help` lists the ways to give one", where,
                   program.name);
        return OUTCOME_FAILED;
    }
    if (status == NATS_SECURE_CONNECTION_WANTED) {
        buf_printf(error, "TLS was asked for, but %s does not require it", where);
        return OUTCOME_FAILED;
    }
    if (status == NATS_SSL_ERROR) {
        buf_printf(error, "no TLS with %s: %s; check --tls-ca and the host's name", where,
                   dial_last_error(status));
        return OUTCOME_FAILED;
    }
    buf_printf(error, "no NATS server answers at %s", where);
    if (status != NATS_NO_SERVER)
        buf_printf(error, ": %s", dial_last_error(status));
    return OUTCOME_NO_DAEMON;
}

void link_flush(struct link *link)
{
    if (link->is_online)
        natsConnection_FlushTimeout(link->connection, LINK_PATIENCE_MS);
}

/* ---- Sending and receiving ---- */

void link_listen(struct link *link, enum topic topic, const char *subject)
{
    struct listener *listener = &link->listeners[topic];
    *listener = (struct listener){link, topic, NULL};
    natsStatus status = natsConnection_Subscribe(&listener->subscription, link->connection, subject,
                                                 on_message, listener);
    if (status == NATS_OK) /* what is asked for is bounded, and none of it may be dropped */
        natsSubscription_SetPendingLimits(listener->subscription, -1, -1);
    else
        post(link, (struct parcel){.topic = TOPIC_BROKEN,
                                   .text = xasprintf("cannot subscribe to %s: %s", subject,
                                                     natsStatus_GetText(status))});
}

void link_stop_listening(struct link *link, enum topic topic)
{
    natsSubscription *subscription = link->listeners[topic].subscription;
    if (!link->is_online)
        natsSubscription_Unsubscribe(subscription);
    else if (natsSubscription_DrainTimeout(subscription, LINK_PATIENCE_MS) == NATS_OK)
        natsSubscription_WaitForDrainCompletion(subscription, LINK_PATIENCE_MS);
}

void link_tell(struct link *link, const char *subject, const char *reply, struct bytes body)
{
    if (link->is_online && reply)
        natsConnection_PublishRequest(link->connection, subject, reply, body.data, (int)body.size);
    else if (link->is_online)
        natsConnection_Publish(link->connection, subject, body.data, (int)body.size);
}

static void name_answer(const struct link *link, enum question question, uint64_t number,
                        char reply[REPLY_SUBJECT_SIZE])
{
    snprintf(reply, REPLY_SUBJECT_SIZE, "%s.answers.%d-%" PRIu64, link->inbox, question, number);
}

void link_ask(struct link *link, enum question question, uint64_t number, const char *subject,
              struct bytes body)
{
    char reply[REPLY_SUBJECT_SIZE];
    name_answer(link, question, number, reply);
    link_tell(link, subject, reply, body);
}

void link_store(struct link *link, uint64_t number, const struct record *record)
{
    char reply[REPLY_SUBJECT_SIZE];
    name_answer(link, ASK_STORE, number, reply);
    natsMsg *message = NULL;
    if (!link->is_online || natsMsg_Create(&message, record->subject, reply, record->body.data,
                                           (int)record->body.length) != NATS_OK)
        return;
    VEC_EACH (header, &record->headers)
        natsMsgHeader_Set(message, header->name, header->value);
    natsConnection_PublishMsg(link->connection, message);
    natsMsg_Destroy(message);
}

int link_wait(struct link *link, struct pollfd others[2], uint64_t until_ms)
{
    struct pollfd fds[] = {
        {link->wake_fd, POLLIN, 0}, {link->signal_fd, POLLIN, 0}, {.fd = -1}, {.fd = -1}};
    if (others)
        memcpy(&fds[2], others, 2 * sizeof *others);
    uint64_t now = monotonic_ms();
    poll(fds, COUNT_OF(fds),
         until_ms == NEVER ? -1
         : until_ms > now  ? (int)smaller(until_ms - now, INT_MAX)
                           : 0);
    if (others)
        memcpy(others, &fds[2], 2 * sizeof *others);
    eventfd_t count;
    if (fds[0].revents)
        eventfd_read(link->wake_fd, &count);
    struct signalfd_siginfo caught;
    return fds[1].revents && read(link->signal_fd, &caught, sizeof caught) > 0
               ? (int)caught.ssi_signo
               : 0;
}

bool link_take(struct link *link, struct parcel *parcel)
{
    pthread_mutex_lock(&link->lock);
    bool has_one = link->taken < link->parcels.count;
    if (has_one)
        *parcel = link->parcels.items[link->taken++];
    if (link->taken == link->parcels.count)
        link->taken = link->parcels.count = 0;
    pthread_mutex_unlock(&link->lock);
    if (has_one && (parcel->topic == TOPIC_UP || parcel->topic == TOPIC_DOWN))
        link->is_online = parcel->topic == TOPIC_UP;
    return has_one;
}

void parcel_free(struct parcel *parcel)
{
    natsMsg_Destroy(parcel->message);
    free(parcel->text);
}
