/* Other processes, as /proc shows them. Any of them may vanish at any moment. */
#ifndef OS_PROC_H
#define OS_PROC_H

#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

#include "base/vec.h"

enum { PROC_NAME_BYTES = 16 };

struct process {
    char name[PROC_NAME_BYTES]; /* any bytes that it chose */
    int pid, parent, group, session;
    char state; /* as in ps: R, S, D, T, Z */
    unsigned threads;
    uint32_t handled;         /* a bit for each of the first 31 signals that it catches or blocks */
    uint64_t started;         /* in clock ticks since boot; with the pid, it names one process */
    uint64_t cpu_ms;          /* user and system */
    uint64_t children_cpu_ms; /* of the children that it has waited for */
    uint64_t resident_bytes;
};

typedef VEC(struct process) process_list;
typedef VEC(int) pid_list;

/* False if /proc is missing or shows another PID namespace. Then nothing is found below. */
bool proc_is_usable(void);

/* As much of the start of /proc/PID/FILE as fits, as a string. */
bool proc_read_text(int pid, const char *file, char *text, size_t size);

bool proc_parse_stat(const char *text, struct process *process);
bool proc_read(int pid, struct process *process);
/* It has ended, in all its threads, and only waits to be reaped. */
bool proc_is_dead(const struct process *process);
/* It may act on the signal, instead of just dying of it. */
bool proc_handles(const struct process *process, int signal);
/* For proc_moment(), which makes do with -1. */
int proc_open_last_pid(void);
/* Now, in the order of births. Never 0. */
uint64_t proc_moment(int last_pid_fd);
bool proc_is_born_after(const struct process *process, uint64_t moment);
/* Our own. */
size_t proc_count_descriptors(void);
/* The inode of the pipe at that descriptor; 0 if it is no pipe, or not for us to see. */
uint32_t proc_pipe_at(int pid, int fd);
typedef VEC(uint32_t) inode_list;

/* Appends. */
void proc_list_sockets(int pid, inode_list *inodes);
bool proc_holds_socket(int pid, const uint32_t *inodes, size_t count);
/* Their resident memory, in which a page that they share counts once. Slow for a large family. */
uint64_t proc_family_bytes(const struct process *family, size_t count);

/* A descriptor, or -1, that proc_read_children() can read any number of times. */
int proc_open_children(int pid, int thread);

/* These four append. */
void proc_read_children(int fd, pid_list *pids);
/* From 0, or from the offset that it last returned if no child has been reaped since. */
off_t proc_read_later_children(int fd, off_t offset, pid_list *pids);
void proc_list_all(pid_list *pids); /* in ascending order */
/* `pid` and all below it, parents first. */
void proc_list_family(int pid, process_list *family);

/* Whether it, or any below it, is on a processor or waits for the disk. */
bool proc_family_is_running(int pid);
/* Whether it has one thread and no child, and is blocked in reading its stdin. */
bool proc_waits_for_stdin(int pid);

/* Every signal goes through these, which refuse pid 1 and below. They give 0 or a negative errno.
 */

/* That very process, never a later one with its pid; but see os/platform.h. */
int proc_signal(const struct process *process, int signal);
void proc_kill_family(int pid);
/* The number cannot have been reused while a child of ours that bears it is unreaped. */
int signal_child(int pid, int signal);
int signal_group(int group, int signal);

#endif
