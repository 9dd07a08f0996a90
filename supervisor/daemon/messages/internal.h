/* What the files of messages/ share. Callbacks only record things; the next turn does the rest. */
#ifndef DAEMON_MESSAGES_INTERNAL_H
#define DAEMON_MESSAGES_INTERNAL_H

#include <jansson.h>

#include "base/list.h"
#include "base/reorder.h"
#include "base/table.h"
#include "daemon/launch/launcher.h"
#include "daemon/log/logs.h"
#include "daemon/messages/io.h"
#include "daemon/messages/ledger.h"
#include "daemon/messages/messaging.h"
#include "daemon/messages/tags.h"
#include "daemon/messages/targets.h"
#include "route/save.h"
#include "wire/message.h"

enum {
    MAX_CONNECTIONS = 4096,        /* of message clients, and as many again through `serve` */
    STALL_BYTES = 1024 * 1024,     /* of unread answers, at which a sender's messages are held */
    CONGESTION_BYTES = 256 * 1024, /* of unwritten deliveries, at which a routee gets no more */
    LARGE_BYTES = 16 * 1024, /* of a message or reply: a mailbox of them is worth giving back */
    QUOTED_BYTES = 120,      /* of a line, in a message about it */
    MILLISECOND = 1000,
    SECOND = 1000 * MILLISECOND,
};

enum peer_kind {
    PEER_CLIENT,  /* frames on a control connection */
    PEER_CHANNEL, /* frames on a library worker's channel */
    PEER_LINES,   /* a connection to a `serve` address */
};

/* An event for the core, which hears of it once the dispatcher is at rest. */
struct outgoing {
    struct event event;
    char *name, *text;
};

/* What senders' connections hold in memory: all of them, and one. See budget.c. */
struct budget {
    size_t input, output, places;
    struct list line; /* of peers that wait for a place */
    struct reminder reminder;
};

struct share {
    size_t input, output;
    size_t last_size; /* of a message that it sent */
    size_t moved, stuck_looks;
    struct list in_line;
    bool has_place, is_stalled;
};

struct messaging {
    struct daemon *daemon;
    uv_loop_t *loop;
    struct logs *logs;
    struct sockets *sockets;
    struct dispatcher *dispatcher;
    uv_idle_t turn; /* active only while there is work */
    struct reminder dispatcher_reminder, trim_reminder;
    bool is_closed;

    struct table members, pools; /* by the address of the node */
    struct table routers;        /* by name */
    struct table runners;        /* by launch */
    struct list targets;         /* closed ones too */
    struct ledger ledger;
    uint64_t generation; /* changes whenever a name may mean something else */
    bool are_routers_stale;

    struct list peers, serve_sockets, poisoned;
    struct list peers_to_resume, peers_to_flush, runners_to_flush;
    size_t connections[PEER_LINES + 1];
    struct budget budget;
    uint64_t outages;
    VEC(struct outgoing) outgoing;

    struct casts *casts;
    VEC(char *) unbuffering;
};

enum runner_stage {
    RUNNER_OPEN,
    RUNNER_HUNG_UP,   /* it closed its side, and has a moment to exit */
    RUNNER_FINISHED,  /* it has been signalled: what it prints beyond its replies is log */
    RUNNER_CONDEMNED, /* nothing that it says counts any more */
};

/* The last MESSAGE_DELIVERIES, by its place among all bytes for that routee. */
struct batch {
    uint64_t start, end, next_id;
};

/* Our side of one launch of a member. */
struct runner {
    struct member *member;
    uint64_t launch;
    int pid;
    enum protocol protocol;
    enum runner_stage stage;
    bool has_answered;
    struct port *port;
    struct ledger_entry *entry;
    size_t entry_number;

    struct peer *channel;              /* PROTOCOL_LIBRARY */
    struct descriptor *input, *output; /* otherwise: its stdin and stdout */
    struct buf to_input, from_output;
    size_t scanned;
    uint64_t logged_lines;
    struct list in_flush;

    uint64_t written;     /* bytes, so far */
    VEC(uint64_t) starts; /* where recent deliveries begin, from `begun` on those not yet written */
    size_t begun;

    struct reminder reminder;
    uint64_t hung_up_at, advice_at;
    uint64_t first_sent_at, loading_look_at; /* the latter is 0 once it has begun to read */
    bool has_printed;
    struct buf last_reply; /* its start */

    struct tags tags; /* `tagged` and `json` */
    uint64_t echoed_id, echoed_at,
        echo_advice_at; /* a message that it printed after other output */

    struct batch batch;
};

/* Whatever sends messages. */
struct peer {
    struct messaging *messaging;
    enum peer_kind kind;
    struct sender *sender;
    struct list casters;
    struct sender_load
        stored_load; /* of messages that its casters have, and the dispatcher has not */
    struct descriptor *descriptor;
    struct buf in, out;
    struct list in_peers, in_resume, in_flush;
    bool has_input_ended;
    struct reminder gathering; /* set while a few answers wait for more */
    bool has_gathered;
    bool is_held_back; /* it is not read, so that it must wait */
    struct share share;
    size_t to_skip; /* bytes of a refused message; SIZE_MAX for the rest of a line */

    struct buf target_name; /* the last one, which is usually the next one too */
    struct target *target;
    uint64_t target_generation;
    uint64_t known_outage; /* the last that it was told of */

    struct runner *runner; /* PEER_CHANNEL */
    size_t unread_frames;  /* added to `out` since the worker last read any */

    struct reorder replies; /* PEER_LINES */
    uint64_t lines_taken;
    size_t scanned;
};

static inline uint64_t microseconds(uint64_t ms)
{
    return ms > NEVER / 4 / MILLISECOND ? NEVER : ms * MILLISECOND;
}

/* messaging.c */

/* Call it on entering from outside: it tells the dispatcher the time, and asks for a turn. */
void messaging_stir(struct messaging *messaging);
/* Keeps freed memory for a second, for the next large message, and then returns all of it. */
void messaging_trim_soon(struct messaging *messaging);
/* Copies the event's name and text. A command's one name goes in `name`. */
void messaging_post(struct messaging *messaging, struct event event);

/* targets.c */

void targets_hear(struct messaging *messaging, const struct effect *effect);
void targets_close(struct messaging *messaging);
/* Makes or updates it. Null for a node that has never had a protocol. */
struct member *member_sync(struct messaging *messaging, const struct node *node);
void member_refresh(struct member *member);
/* Null, with the fault and a sentence, if the name takes no messages. */
struct target *target_find(struct messaging *messaging, const char *name, enum fault *fault,
                           struct buf *reason);
/* For the messages of an earlier supervisor. It is a closed one if the name takes none. */
NEVER_NULL struct target *target_revive(struct messaging *messaging, const char *name,
                                        bool is_closed);
void target_on_released(void *owner);

/* sizing.c: what a target's load asks of the core. */

void target_on_changed(void *owner);
void member_on_demand(void *owner);
void target_watch_idleness(struct target *target);
void target_on_idle(void *owner);
void target_post_poison(struct target *target);
void poison_hear(struct messaging *messaging, const struct effect *outcome);

/* runners.c */

struct channel_provider runners_provider(struct messaging *messaging);
void runners_hear(struct messaging *messaging, const struct effect *effect);
void runners_close(struct messaging *messaging);
void runner_on_drained(void *owner);
void runner_on_proven(void *owner);

/* runner.c */

/* False, with the reason, if descriptors ran out. */
bool runner_open(struct member *member, uint64_t launch, struct channel_ends *ends,
                 struct buf *error);
/* Takes up a launch of an earlier supervisor's. */
void runner_adopt(struct member *member, uint64_t launch);
/* Has it restarted, as no crash, since what it was in the middle of is not known. */
void runner_cut_off(struct runner *runner);
/* Call it before reading from it or queueing for it, so that a crash restarts it. */
void runner_note_busy(struct runner *runner);
/* Takes that back, if nothing is open between it and Coppice. */
void runner_review(struct runner *runner);
/* `how` is what the senders of the messages that it still holds are told. */
void runner_close(struct runner *runner, const char *how);
void runner_close_input(struct runner *runner);
struct runner *runner_of(const struct messaging *messaging, uint64_t launch);
bool runner_on_deliver(void *owner, const struct delivery *delivery);
void runner_on_forget(void *owner);
void runner_flush(struct runner *runner);
/* `size` more bytes have left `out`, which holds its deliveries. */
void runner_note_written(struct runner *runner, size_t size, const struct buf *out);
/* Takes in all that it has written so far. */
void runner_catch_up(struct runner *runner);
void runner_hang_up(struct runner *runner);
void runner_rearm(struct runner *runner);
void runner_condemn(struct runner *runner, enum failure failure, const char *format, ...)
    PRINTF_LIKE(3, 4);
void runner_log(struct runner *runner, struct bytes line);
/* Deliveries that have begun to reach it, and are not answered. */
size_t runner_awaited(const struct runner *runner);
/* False once its stdin is closed. */
bool runner_has_read_nothing(const struct runner *runner);
/* Whether it seems to owe a reply that it will not print before more input. */
bool runner_awaits_input(struct runner *runner);

/* replies.c: the protocols of stdin and stdout. */

void replies_begin(struct runner *runner);
void replies_format(const struct runner *runner, const struct delivery *delivery, struct buf *out);
void replies_take(struct runner *runner);
/* Answers a message that it holds with that message's own text. */
void replies_give_back(struct runner *runner, uint64_t id);

/* batches.c */

/* False if the delivery needs a frame of its own. */
bool batches_add(struct runner *runner, const struct delivery *delivery);
/* False if one of them answers nothing. */
bool batches_answer(struct runner *runner, const struct wire_message *replies);

/* silence.c: against buffered output, and other reasons for silence. */

char *const *unbuffered_environment(struct messaging *messaging);
/* Tells whoever waits for a silent routee's first reply. Returns when to look again. */
uint64_t silence_advise(struct runner *runner);
/* It printed this message, which may have been meant as the reply. */
void silence_note_echo(struct runner *runner, uint64_t id);
/* Due at `echo_advice_at`, unless that is 0. */
void silence_advise_on_echo(struct runner *runner);
/* Keeps the time that a program spends loading out of its first message's timeout. */
void silence_excuse_loading(struct runner *runner);
/* Tells callers who have waited a while that no routee is up. */
void silence_watch_outage(struct target *target);

/* peer.c */

/* Only a channel's descriptor may be null. */
NEVER_NULL struct peer *peer_open(struct messaging *messaging, enum peer_kind kind,
                                  struct descriptor *descriptor);
void peer_close(struct peer *peer);
/* Reads once, and acts on it. The peer may be gone unless it is a channel. */
enum transfer peer_read(struct peer *peer);
void peer_resume(struct peer *peer);
void peer_flush(struct peer *peer);
void peer_touch(struct peer *peer);
/* Whether more of its requests may be taken now. */
bool peer_may_send(const struct peer *peer);
void peer_submit(struct peer *peer, struct bytes name, const struct submission *what);
/* Null, after failing request `id`, if the name takes no messages. */
struct target *peer_target(struct peer *peer, struct bytes name, uint64_t id);
void peer_fail(struct peer *peer, uint64_t id, enum fault fault, const char *reason);
/* Fails the message that it is in the middle of, and passes over the rest of that. */
void peer_refuse_unfinished(struct peer *peer, const char *reason);
void peer_on_answer(void *owner, const struct answer *answer);
void peer_on_unblocked(void *owner);

/* budget.c: one bound on the memory of all connections. */

/* How much it may read now. After 0 it waits in line, and is touched when its turn has come. */
size_t budget_ask(struct peer *peer);
/* `usual`, or less while memory is tight. */
size_t budget_limit(const struct peer *peer, size_t usual);
void budget_note_progress(struct peer *peer, size_t size);
/* Call it whenever what the peer holds may have changed. */
void budget_count(struct peer *peer);
void budget_forget(struct peer *peer);

/* frames.c: clients and channels. */

/* False if the peer is to be closed. */
bool frames_take(struct peer *peer);
/* Passes over the frame that it has begun, and returns that one's id. */
uint64_t frames_skip(struct peer *peer);
void frames_answer(struct peer *peer, const struct answer *answer);
void frames_send(struct peer *peer, const struct wire_message *message);
void frames_tell_exit(struct runner *runner, const char *text);

/* serve.c */

/* Takes connections on the `serve` addresses of the config in force. */
void serve_hear(struct messaging *messaging, const struct effect *effect);
void serve_close(struct messaging *messaging);
bool serve_take(struct peer *peer);
void serve_answer(struct peer *peer, const struct answer *answer);
bool serve_is_crowded(const struct peer *peer);
bool serve_has_room(const struct peer *peer);
bool serve_is_through(const struct peer *peer);

/* letters.c */

void letterbox_open(struct letterbox *box, struct messaging *messaging, const char *name);
void letterbox_set_file(struct letterbox *box, const char *path);
void letterbox_post(struct letterbox *box, const struct dead_letter *letter);
void letterbox_count_unheard(struct letterbox *box, uint64_t count);
void letterbox_close(struct letterbox *box);
void letters_on_dead(void *owner, const struct dead_letter *letter);

/* Durable casts: see casts.h. */

NEVER_NULL struct casts *casts_open(struct messaging *messaging);
/* Call it once the dispatcher has no messages. It waits until all is on disk. */
void casts_close(struct casts *casts);
bool casts_have_work(const struct casts *casts);
/* Gives the dispatcher the messages whose turn has come. */
void casts_advance(struct casts *casts);
/* Call it after dispatcher_run(), and before anything is written to a routee. */
void casts_commit(struct casts *casts);
/* Takes the place of sender_submit(). */
void casters_submit(struct peer *peer, struct target *target, const struct submission *what);
void casters_forget_peer(struct peer *peer);
void spool_on_news(void *owner, const struct cast_news *news);

/* parting.c */

struct party messaging_party(struct messaging *messaging);

#endif
