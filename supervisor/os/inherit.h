/* Puts right what whoever started Coppice may have left odd. */
#ifndef OS_INHERIT_H
#define OS_INHERIT_H

#include <stdbool.h>
#include <stdint.h>

/* Opens /dev/null as any of descriptors 0 to 2 that is closed. */
void open_standard_descriptors(void);

/* The path by which this program was started. Another may have been installed there since. */
const char *own_program_path(void);

struct file_limits {
    uint64_t given, raised;
};

/* Raises the soft limit on descriptors to the hard one. Call it before any thread. */
struct file_limits raise_file_limit(void);

/*
 * Gives every signal its default action, and blocks those that Coppice reads or must not die of.
 * With nothing ignored and no handler, a worker's clean start takes only an empty mask.
 * Returns true if SIGHUP was ignored, as under nohup.
 */
bool take_over_signals(void);

/* A descriptor for the signals that users send to Coppice, and for SIGCHLD if asked; or -1. */
int open_signals(bool with_children);

#endif
