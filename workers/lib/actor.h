/* Sending to an actor and answering: by a direct call where that is allowed, else by mail. */
#ifndef LIB_ACTOR_H
#define LIB_ACTOR_H

#include "job.h"
#include "runtime.h"

/* Where a thread is. All of it is zero outside any handler. */
struct place {
    struct coppice_mailbox *mailbox;
    struct runner *runner;
    bool immutable;       /* the running actor is */
    uintptr_t stack_top;  /* at the outermost direct call */
    struct jobs too_deep; /* direct calls that wait for the stack to unwind */
    struct jobs *held;    /* in a keyed handler: what must wait for the commit */
};

extern _Thread_local struct place here;

/* Who gets a message's answer. */
struct sender {
    enum { SENDER_ANSWERED, SENDER_ACTOR, SENDER_TREE } kind;
    bool immutable;
    bool holds; /* the answer until the handler returns, so a failure can still replace a reply */
    /* Where the callback runs; null for wherever the answer is given. The tree's is the main one.
     */
    struct coppice_mailbox *mailbox;
    coppice_callback *callback;
    union {
        void *context;
        uint64_t id;
    };
};

/* Whatever runs on this thread now, or the main mailbox. */
struct sender sender_here(struct coppice *runtime, coppice_callback *callback, void *context);
void sender_answer(const struct sender *sender, int error, struct coppice_bytes body);
/* Answers for a held job that was undone. */
void sender_undo(const struct sender *sender);
/* 0, or the error for an immutable actor that tried `deed`. */
int actor_check_mutable(const char *deed);

/* Calls the handler at once. This thread must be on the actor's mailbox, if it needs one. */
void actor_invoke(const struct coppice_actor *actor, struct coppice_message message,
                  const struct sender *sender);
/* A job that does the same later, with a copy of the message. Post it to the actor's mailbox. */
struct job *actor_letter(const struct coppice_actor *actor, const struct coppice_message *message,
                         const struct sender *sender);

/* Copies `bytes` to `*space`, and moves that past them. */
struct coppice_bytes bytes_place(char **space, struct coppice_bytes bytes);

#endif
