#include "base/supervisord_events.h"

#include <strings.h>

const char *const notice_names[NOTICE_TYPES] = {
    [NOTICE_STOPPED] = "PROCESS_STATE_STOPPED",
    [NOTICE_STARTING] = "PROCESS_STATE_STARTING",
    [NOTICE_RUNNING] = "PROCESS_STATE_RUNNING",
    [NOTICE_BACKOFF] = "PROCESS_STATE_BACKOFF",
    [NOTICE_STOPPING] = "PROCESS_STATE_STOPPING",
    [NOTICE_EXITED] = "PROCESS_STATE_EXITED",
    [NOTICE_FATAL] = "PROCESS_STATE_FATAL",
    [NOTICE_UNKNOWN] = "PROCESS_STATE_UNKNOWN",
    [NOTICE_LOG_STDOUT] = "PROCESS_LOG_STDOUT",
    [NOTICE_LOG_STDERR] = "PROCESS_LOG_STDERR",
    [NOTICE_COMMUNICATION_STDOUT] = "PROCESS_COMMUNICATION_STDOUT",
    [NOTICE_COMMUNICATION_STDERR] = "PROCESS_COMMUNICATION_STDERR",
    [NOTICE_GROUP_ADDED] = "PROCESS_GROUP_ADDED",
    [NOTICE_GROUP_REMOVED] = "PROCESS_GROUP_REMOVED",
    [NOTICE_SUPERVISOR_RUNNING] = "SUPERVISOR_STATE_CHANGE_RUNNING",
    [NOTICE_SUPERVISOR_STOPPING] = "SUPERVISOR_STATE_CHANGE_STOPPING",
    [NOTICE_REMOTE] = "REMOTE_COMMUNICATION",
    [NOTICE_TICK_5] = "TICK_5",
    [NOTICE_TICK_60] = "TICK_60",
    [NOTICE_TICK_3600] = "TICK_3600",
};

uint32_t notices_named(const char *name)
{
    uint32_t types = 0;
    for (unsigned type = 0; type < NOTICE_TYPES; type++) {
        const char *own = notice_names[type];
        size_t family = (size_t)(strrchr(own, '_') - own);
        bool is_family = type != NOTICE_REMOTE && !strncasecmp(name, own, family) && !name[family];
        if (is_family || !strcasecmp(name, own) || !strcasecmp(name, "EVENT"))
            types |= 1U << type;
    }
    return types;
}
