/*
 * The connection to NATS, for one thread with a poll loop. libnats calls back on threads of its
 * own, so all that arrives is queued here as parcels. libnats itself reconnects, for ever.
 */
#ifndef NATS_LINK_H
#define NATS_LINK_H

#include <nats/nats.h>
#include <poll.h>
#include <pthread.h>
#include <signal.h>

#include "base/bytes.h"
#include "base/vec.h"
#include "client/verb.h"
#include "nats/record.h"

#define NEVER UINT64_MAX
#define INBOX_PREFIX "_INBOX."

enum { LINK_PATIENCE_MS = 2000, NS_PER_MS = 1000 * 1000 };

enum topic {
    /* Subscriptions, whose parcels have a message. */
    TOPIC_ANSWER, /* to link_ask() */
    TOPIC_JOB,
    TOPIC_RESULT,
    TOPIC_ROLL_CALL,
    /* News of the connection, whose parcels have a text. */
    TOPIC_DOWN,
    TOPIC_UP,
    TOPIC_BROKEN, /* for good, as when a login or a subject is refused */
};

enum question {
    ASK_STORE,
    ASK_STREAM, /* of jobs */
    ASK_OTHER_STREAM,
    ASK_CONSUMER,
    ASK_RESULT,
    ASK_JOB,
    ASK_DELETE,
    ASK_MACHINES
};

struct parcel {
    enum topic topic;
    natsMsg *message;
    char *text;
    enum question question; /* these two are those of an answer's link_ask() */
    uint64_t number;
};

struct link {
    natsOptions *options;
    natsConnection *connection;
    struct buf where;  /* the servers, fit to print */
    char inbox[48];    /* a subject prefix that is this process's own */
    const char *token; /* the random part of it */
    bool is_online;    /* as of the parcels taken so far */
    int signal_fd, wake_fd;
    struct sigaction pipe_action; /* as the process began */

    struct listener {
        struct link *link;
        enum topic topic;
        natsSubscription *subscription;
    } listeners[TOPIC_DOWN];

    pthread_mutex_t lock; /* guards the rest */
    VEC(struct parcel) parcels;
    size_t taken;
    bool is_closing;
};

/*
 * Once in a process, before it has other threads; from then on SIGINT, SIGTERM and SIGHUP come only
 * through link_wait(). Returns an outcome, having said what is wrong. Close it in either case.
 */
int link_open(struct link *link, const struct invocation *invocation);
void link_close(struct link *link);

/* One try, which blocks. OUTCOME_NO_DAEMON if a later one may work. */
int link_connect(struct link *link, struct buf *error);
/* Waits a short while for the server to have taken all that was sent. */
void link_flush(struct link *link);

void link_listen(struct link *link, enum topic topic, const char *subject);
/* What the server has sent already still arrives. */
void link_stop_listening(struct link *link, enum topic topic);

/* These send at most once, and nothing while offline. `reply` may be null. */
void link_tell(struct link *link, const char *subject, const char *reply, struct bytes body);
void link_ask(struct link *link, enum question question, uint64_t number, const char *subject,
              struct bytes body);
/* Asks a stream to store a message; the answer is to ASK_STORE. */
void link_store(struct link *link, uint64_t number, const struct record *record);

/* Waits for a parcel, for either of two descriptors, or until then. Returns a signal, or 0. */
int link_wait(struct link *link, struct pollfd others[2], uint64_t until_ms);
bool link_take(struct link *link, struct parcel *parcel);
void parcel_free(struct parcel *parcel);

/* For a command with nothing to take back: signals end it again, even while its output blocks. */
void link_release_signals(void);
/* Ends the process as that signal would have. */
_Noreturn void link_die_of(int signal_number);

#endif
