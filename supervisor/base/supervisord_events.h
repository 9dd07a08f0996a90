/* The events that a listener of supervisord's can ask for. A set of them is a mask of these bits.
 */
#ifndef BASE_SUPERVISORD_EVENTS_H
#define BASE_SUPERVISORD_EVENTS_H

#include <stdint.h>

#include "base/bytes.h"

enum notice_type {
    NOTICE_STOPPED,
    NOTICE_STARTING,
    NOTICE_RUNNING,
    NOTICE_BACKOFF,
    NOTICE_STOPPING,
    NOTICE_EXITED,
    NOTICE_FATAL,
    NOTICE_UNKNOWN,
    NOTICE_LOG_STDOUT,
    NOTICE_LOG_STDERR,
    NOTICE_COMMUNICATION_STDOUT,
    NOTICE_COMMUNICATION_STDERR,
    NOTICE_GROUP_ADDED,
    NOTICE_GROUP_REMOVED,
    NOTICE_SUPERVISOR_RUNNING,
    NOTICE_SUPERVISOR_STOPPING,
    NOTICE_REMOTE,
    NOTICE_TICK_5,
    NOTICE_TICK_60,
    NOTICE_TICK_3600,
    NOTICE_TYPES,
};

extern const char *const notice_names[NOTICE_TYPES];

/* Those that a name such as TICK_5, PROCESS_STATE or EVENT stands for, in any case; or 0. */
uint32_t notices_named(const char *name);

#endif
