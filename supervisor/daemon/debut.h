/* Judges the boot for `coppice -d`, which waits to hear that the tree is ready, or why it is not.
 */
#ifndef DAEMON_DEBUT_H
#define DAEMON_DEBUT_H

#include "daemon/log/logs.h"

struct debut {
    struct daemon *daemon;
    struct logs *logs;
    struct alarm *review; /* null once the verdict is out */
    bool is_review_due;
    bool has_cut_short; /* the stop of the tree has ended a worker */
};

/* Subscribes to effects. */
void debut_open(struct debut *debut, struct daemon *daemon, struct logs *logs);
/* Also for one that is zeroed. */
void debut_close(struct debut *debut);

#endif
