/* supervisord's faults, and its eight states of a process. */
#ifndef SUPERVISORD_FAULTS_H
#define SUPERVISORD_FAULTS_H

#include <jansson.h>
#include <stdbool.h>

enum rpc_code {
    RPC_UNKNOWN_METHOD = 1,
    RPC_INCORRECT_PARAMETERS = 2,
    RPC_BAD_ARGUMENTS = 3,
    RPC_SIGNATURE_UNSUPPORTED = 4,
    RPC_SHUTDOWN_STATE = 6,
    RPC_BAD_NAME = 10,
    RPC_BAD_SIGNAL = 11,
    RPC_NO_FILE = 20,
    RPC_NOT_EXECUTABLE = 21,
    RPC_FAILED = 30,
    RPC_ABNORMAL_TERMINATION = 40,
    RPC_SPAWN_ERROR = 50,
    RPC_ALREADY_STARTED = 60,
    RPC_NOT_RUNNING = 70,
    RPC_SUCCESS = 80,
    RPC_ALREADY_ADDED = 90,
    RPC_STILL_RUNNING = 91,
    RPC_CANT_REREAD = 92,
};

enum process_state {
    PROCESS_STOPPED = 0,
    PROCESS_STARTING = 10,
    PROCESS_RUNNING = 20,
    PROCESS_BACKOFF = 30,
    PROCESS_STOPPING = 40,
    PROCESS_EXITED = 100,
    PROCESS_FATAL = 200,
    PROCESS_UNKNOWN = 1000,
};

/* Such as "RUNNING". */
const char *process_state_name(enum process_state state);

/* What a method gives. Its owner releases `value`, which for a fault is the fault's text. */
struct answer {
    json_t *value;
    enum rpc_code fault; /* 0: none */
};

/* Its text is as in "BAD_NAME: web". `detail` may be null, and may be any bytes. */
struct answer answer_fault(enum rpc_code code, const char *detail);

static inline struct answer answer_with(json_t *value)
{
    return (struct answer){.value = value};
}

#endif
