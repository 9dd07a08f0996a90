/* Why a message failed. */
#ifndef BASE_FAULT_H
#define BASE_FAULT_H

/* The numbers are part of the wire format. */
enum fault {
    FAULT_NONE,
    FAULT_UNKNOWN_NAME,
    FAULT_NO_PROTOCOL, /* the name takes no messages */
    FAULT_STOPPED,     /* it is stopped, or stopped first; the message did not run */
    FAULT_CRASHED,     /* the routee died holding it, on every attempt */
    FAULT_TIMEOUT,     /* the routee held it past `timeout` */
    FAULT_PROTOCOL,    /* the routee broke its protocol, as with stray output */
    FAULT_REFUSED,     /* the routee answered with a failure; all of a worker's arrive as this */
    FAULT_INVALID,     /* it cannot be sent as it is: too large, or a newline for a line protocol */
    FAULT_BUSY,        /* past a channel's limits */
    FAULT_STORAGE,     /* a durable cast could not be written to disk */
};

/* "unknown_name", "stopped" and so on; "unknown" for a number that is no fault. */
const char *fault_name(unsigned fault);

#endif
