/* What a process and all below it are doing at this moment. */
#ifndef OS_ACTIVITY_H
#define OS_ACTIVITY_H

/* A family is doing the last of these that any of its threads is. */
enum activity {
    ACTIVITY_UNKNOWN,  /* blocked on something else */
    ACTIVITY_HIDDEN,   /* blocked, and Coppice may not see on what */
    ACTIVITY_POLLING,  /* in an event loop, which may be watching stdin */
    ACTIVITY_READING,  /* waiting for stdin */
    ACTIVITY_SLEEPING, /* waiting for time to pass */
    ACTIVITY_RUNNING,
};

enum activity family_activity(int pid);

#endif
