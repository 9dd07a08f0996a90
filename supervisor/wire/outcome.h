/* How a control request ended. The numbers are a result's "code", and coppicectl's exit codes. */
#ifndef WIRE_OUTCOME_H
#define WIRE_OUTCOME_H

enum outcome {
    OUTCOME_DONE,
    OUTCOME_FAILED,
    OUTCOME_USAGE,
    OUTCOME_DOWN,
    OUTCOME_NO_SUCH_NAME,
    OUTCOME_NO_DAEMON,
};

#endif
