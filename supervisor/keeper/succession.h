/* Which supervisor is in charge: the first, the next after a crash, or a newer program. */
#ifndef KEEPER_SUCCESSION_H
#define KEEPER_SUCCESSION_H

#include <signal.h>

#include "keeper/forker.h"
#include "keeper/holdings.h"

struct supervisor {
    int pid;    /* 0: there is none, or it has been reaped */
    int status; /* then, as waitpid() gave it */
    struct relay relay;
    uint64_t started_at;
    struct buf refusal; /* why it could not take over, if it said */
};

enum reign {
    REIGN_STARTING, /* the first supervisor has started nothing yet, so its death is the end */
    REIGN_SERVING,
    REIGN_TRYING,   /* it waits while the candidate reads its state, until `deadline` */
    REIGN_YIELDING, /* it has been killed for the candidate's sake */
    REIGN_VACANT,   /* until `deadline` */
    REIGN_FINISHING,
    REIGN_OVER,
};

struct succession {
    enum reign reign;
    struct supervisor current, candidate;
    struct holdings *holdings;
    struct forker forker;
    uint64_t given_file_limit;
    int program; /* the current supervisor's, whatever has been installed since */
    uint64_t deadline;
    unsigned streak;       /* of supervisors that soon died */
    unsigned failed_stops; /* supervisors that died after the tree was told to stop */
    struct buf last_end;
    uint8_t unheard[NSIG]; /* how many of each signal a successor must be told of */
    int exit_status;       /* once it is over */
};

/* Starts the first supervisor. False, with errno, if there is nothing to close. */
bool succession_open(struct succession *succession, char **argv, struct holdings *holdings,
                     uint64_t given_file_limit);
void succession_close(struct succession *succession);

/* A timeout for poll(). */
int succession_timeout(const struct succession *succession);
/* Call it at each turn, once the current supervisor's orders have been obeyed. */
void succession_advance(struct succession *succession);
/* Takes RELAY_BEGIN, RELAY_HEARD, RELAY_UPGRADE, RELAY_DECLINE and RELAY_FINISH. */
void succession_obey(struct succession *succession, const struct relay_message *order);
void succession_pass_signal(struct succession *succession, int signal);

/* As os/voice.h has it. To stderr, unless nobody reads that. */
void keeper_say(const char *format, ...) PRINTF_LIKE(1, 2);

#endif
