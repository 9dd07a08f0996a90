/* What an event listener says on its stdout, in any pieces. It keeps no more than a short line. */
#ifndef SUPERVISORD_SERVER_DIALOGUE_H
#define SUPERVISORD_SERVER_DIALOGUE_H

#include <stdint.h>

#include "base/bytes.h"

enum dialogue_stage {
    DIALOGUE_ACKNOWLEDGED, /* it is to say READY */
    DIALOGUE_READY,        /* it is to say nothing. Sending an event moves it to the next stage. */
    DIALOGUE_BUSY,         /* it is to say RESULT and a length */
    DIALOGUE_IN_RESULT,
    DIALOGUE_BROKEN,
};

/* A zeroed one is that of a new process. */
struct dialogue {
    enum dialogue_stage stage;
    char line[32];
    size_t length;
    uint64_t left; /* of the result */
};

enum utterance { SAID_NOTHING, SAID_READY, SAID_OK, SAID_FAIL, SAID_NONSENSE };

/* Takes bytes off `input` until something has been said, or they run out. */
enum utterance dialogue_hear(struct dialogue *dialogue, struct bytes *input);

#endif
