#include "supervisord/faults.h"

#include <stdlib.h>
#include <string.h>

#include "wire/json_text.h"

const char *process_state_name(enum process_state state)
{
    switch (state) {
    case PROCESS_STOPPED:
        return "STOPPED";
    case PROCESS_STARTING:
        return "STARTING";
    case PROCESS_RUNNING:
        return "RUNNING";
    case PROCESS_BACKOFF:
        return "BACKOFF";
    case PROCESS_STOPPING:
        return "STOPPING";
    case PROCESS_EXITED:
        return "EXITED";
    case PROCESS_FATAL:
        return "FATAL";
    case PROCESS_UNKNOWN:
        break;
    }
    return "UNKNOWN";
}

struct answer answer_fault(enum rpc_code code, const char *detail)
{
#define NAMED(name) [RPC_##name] = #name
    static const char *const names[] = {
        NAMED(UNKNOWN_METHOD),
        NAMED(INCORRECT_PARAMETERS),
        NAMED(BAD_ARGUMENTS),
        NAMED(SIGNATURE_UNSUPPORTED),
        NAMED(SHUTDOWN_STATE),
        NAMED(BAD_NAME),
        NAMED(BAD_SIGNAL),
        NAMED(NO_FILE),
        NAMED(NOT_EXECUTABLE),
        NAMED(FAILED),
        NAMED(ABNORMAL_TERMINATION),
        NAMED(SPAWN_ERROR),
        NAMED(ALREADY_STARTED),
        NAMED(NOT_RUNNING),
        NAMED(SUCCESS),
        NAMED(ALREADY_ADDED),
        NAMED(STILL_RUNNING),
        NAMED(CANT_REREAD),
    };
    char *text = xasprintf("%s%s%s", names[code], detail ? ": " : "", detail ? detail : "");
    struct answer answer = {json_from_text(text), code};
    free(text);
    return answer;
}
