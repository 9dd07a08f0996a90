/*
 * Takes the launcher's place at link time, so that a fuzzed daemon has no way to start or signal a
 * process. Each launch is only the worker's ends of its descriptors.
 */
#ifndef FUZZ_PUPPETS_H
#define FUZZ_PUPPETS_H

#include "daemon/launch/launcher.h"
#include "daemon/log/logs.h"

enum { MAX_PUPPETS = 16 };

struct puppet {
    uint64_t launch; /* 0: the place is free */
    bool has_channel, has_exited;
    struct channel_ends ends;
    struct capture_ends log;
};

struct launcher {
    struct daemon *daemon;
    struct logs *logs;
    struct channel_provider provider;
    struct puppet puppets[MAX_PUPPETS]; /* a launch takes the first free place */
    bool has_tree_ended;
};

void puppets_open(struct launcher *launcher, struct daemon *daemon, struct logs *logs);
void puppets_close(struct launcher *launcher);
void puppet_exit(struct launcher *launcher, struct puppet *puppet, struct exit_status status);

#endif
