#include "os/proc.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/libc.h"
#include "base/text.h"
#include "os/platform.h"

/* Numbered as in proc(5). */
enum stat_field {
    STAT_PARENT = 4,
    STAT_GROUP,
    STAT_SESSION,
    STAT_USER_TIME = 14,
    STAT_SYSTEM_TIME,
    STAT_CHILDREN_USER_TIME,
    STAT_CHILDREN_SYSTEM_TIME,
    STAT_THREADS = 20,
    STAT_STARTED = 22,
    STAT_RESIDENT_PAGES = 24,
    STAT_BLOCKED = 32,
    STAT_CAUGHT = 34,
    STAT_FIELDS,
};

enum { PID_BITS = 22, LAST_STAT_SIGNAL = 31 };

bool proc_is_usable(void)
{
    static enum { UNKNOWN, USABLE, UNUSABLE } verdict;
    if (verdict == UNKNOWN) {
        char link[16] = "";
        bool is_ours =
            readlink("/proc/self", link, sizeof link - 1) > 0 && strtol(link, NULL, 10) == getpid();
        verdict = is_ours ? USABLE : UNUSABLE;
    }
    return verdict == USABLE;
}

static int proc_open(int pid, const char *file)
{
    char path[80];
    snprintf(path, sizeof path, "/proc/%d/%s", pid, file);
    return proc_is_usable() ? open(path, O_RDONLY | O_CLOEXEC) : -1;
}

int proc_open_children(int pid, int thread)
{
    char file[40];
    snprintf(file, sizeof file, "task/%d/children", thread);
    return proc_open(pid, file);
}

bool proc_read_text(int pid, const char *file, char *text, size_t size)
{
    int fd = proc_open(pid, file);
    if (fd < 0)
        return false;
    ssize_t length = read(fd, text, size - 1);
    close(fd);
    text[length > 0 ? length : 0] = '\0';
    return length > 0;
}

bool proc_parse_stat(const char *text, struct process *process)
{
    /* The name may hold anything, brackets included. */
    const char *name = strchr(text, '('), *name_end = name ? strrchr(name, ')') : NULL;
    if (!name_end || strlen(name_end) < 4)
        return false;

    uint64_t field[STAT_FIELDS];
    const char *next = name_end + 3;
    for (int i = STAT_PARENT; i < STAT_FIELDS; i++) {
        char *end;
        field[i] = strtoull(next, &end, 10);
        if (end == next)
            return false;
        next = end;
    }

    uint64_t ticks = (uint64_t)sysconf(_SC_CLK_TCK);
    *process = (struct process){
        .pid = (int)strtol(text, NULL, 10),
        .parent = (int)field[STAT_PARENT],
        .group = (int)field[STAT_GROUP],
        .session = (int)field[STAT_SESSION],
        .state = name_end[2],
        .threads = (unsigned)field[STAT_THREADS],
        .handled = (uint32_t)(field[STAT_BLOCKED] | field[STAT_CAUGHT]),
        .started = field[STAT_STARTED],
        .cpu_ms = (field[STAT_USER_TIME] + field[STAT_SYSTEM_TIME]) * 1000 / ticks,
        .children_cpu_ms =
            (field[STAT_CHILDREN_USER_TIME] + field[STAT_CHILDREN_SYSTEM_TIME]) * 1000 / ticks,
        .resident_bytes = field[STAT_RESIDENT_PAGES] * (uint64_t)sysconf(_SC_PAGESIZE),
    };
    snprintf(process->name, sizeof process->name, "%.*s", (int)(name_end - name - 1), name + 1);
    return true;
}

bool proc_read(int pid, struct process *process)
{
    char text[1024];
    return proc_read_text(pid, "stat", text, sizeof text) && proc_parse_stat(text, process);
}

/* From the link's text, since a stat() could hang on whatever else the descriptor may be. */
static uint32_t inode_at(int pid, int fd, const char *prefix)
{
    char path[48], link[32] = "";
    snprintf(path, sizeof path, "/proc/%d/fd/%d", pid, fd);
    if (!proc_is_usable() || readlink(path, link, sizeof link - 1) < 0 ||
        !text_starts_with(link, prefix))
        return 0;
    return (uint32_t)strtoul(link + strlen(prefix), NULL, 10);
}

uint32_t proc_pipe_at(int pid, int fd)
{
    return inode_at(pid, fd, "pipe:[");
}

bool proc_is_dead(const struct process *process)
{
    return (process->state == 'Z' || process->state == 'X') && process->threads <= 1;
}

bool proc_handles(const struct process *process, int signal)
{
    return signal > LAST_STAT_SIGNAL || (process->handled >> (signal - 1) & 1);
}

int proc_open_last_pid(void)
{
    return open("/proc/sys/kernel/ns_last_pid", O_RDONLY | O_CLOEXEC);
}

/* A start time is good to 10 ms. Within that, pids give the order. */
uint64_t proc_moment(int last_pid_fd)
{
    uint64_t ticks = clock_us(CLOCK_BOOTTIME) / (1000000 / (uint64_t)sysconf(_SC_CLK_TCK));
    char text[16] = "";
    bool is_read = pread(last_pid_fd, text, sizeof text - 1, 0) > 0;
    return ticks << PID_BITS | (is_read ? strtoull(text, NULL, 10) : (1U << PID_BITS) - 1);
}

bool proc_is_born_after(const struct process *process, uint64_t moment)
{
    return (process->started << PID_BITS | (uint64_t)process->pid) > moment;
}

/* With each shared page split among its users, or plain resident memory if that cannot be read. */
static uint64_t proportional_bytes(const struct process *process)
{
    static const char label[] = "\nPss:";
    char text[512];
    bool is_read = proc_read_text(process->pid, "smaps_rollup", text, sizeof text);
    const char *line = is_read ? strstr(text, label) : NULL;
    return line ? strtoull(line + strlen(label), NULL, 10) * 1024 : process->resident_bytes;
}

uint64_t proc_family_bytes(const struct process *family, size_t count)
{
    /* About a wrapping shell. So little is not worth a walk of every page table. */
    enum { NEGLIGIBLE_BYTES = 4 << 20 };
    uint64_t total = 0, largest = 0;
    for (size_t i = 0; i < count; i++) {
        total += family[i].resident_bytes;
        largest = family[i].resident_bytes > largest ? family[i].resident_bytes : largest;
    }
    if (total - largest <= NEGLIGIBLE_BYTES)
        return total;
    total = 0;
    for (size_t i = 0; i < count; i++)
        total += proportional_bytes(&family[i]);
    return total > largest ? total : largest;
}

/* Takes over `fd`. */
static void list_numbered_entries(int fd, pid_list *numbers)
{
    DIR *directory = fd < 0 ? NULL : fdopendir(fd);
    if (!directory)
        return;
    for (const struct dirent *entry; (entry = readdir(directory));) {
        int number = (int)strtol(entry->d_name, NULL, 10);
        if (number > 0)
            VEC_PUSH(numbers, number);
    }
    closedir(directory);
}

size_t proc_count_descriptors(void)
{
    pid_list descriptors = {0};
    list_numbered_entries(proc_open(getpid(), "fd"), &descriptors);
    size_t count = descriptors.count;
    VEC_FREE(&descriptors);
    return count;
}

void proc_list_sockets(int pid, inode_list *inodes)
{
    pid_list descriptors = {0};
    VEC_PUSH(&descriptors, STDIN_FILENO);
    list_numbered_entries(proc_open(pid, "fd"), &descriptors);
    VEC_EACH (fd, &descriptors) {
        uint32_t inode = inode_at(pid, *fd, "socket:[");
        if (inode)
            VEC_PUSH(inodes, inode);
    }
    VEC_FREE(&descriptors);
}

bool proc_holds_socket(int pid, const uint32_t *inodes, size_t count)
{
    inode_list held = {0};
    proc_list_sockets(pid, &held);
    bool holds = false;
    VEC_EACH (inode, &held)
        for (size_t i = 0; i < count; i++)
            holds |= *inode == inodes[i];
    VEC_FREE(&held);
    return holds;
}

void proc_list_all(pid_list *pids)
{
    if (proc_is_usable())
        list_numbered_entries(open("/proc", O_RDONLY | O_CLOEXEC), pids);
}

off_t proc_read_later_children(int fd, off_t offset, pid_list *pids)
{
    char text[4096];
    int pid = 0;
    ssize_t length;
    for (; (length = pread(fd, text, sizeof text, offset)) > 0; offset += length) {
        for (ssize_t i = 0; i < length; i++) {
            if (text[i] != ' ') {
                pid = pid * 10 + (text[i] - '0');
            } else {
                VEC_PUSH(pids, pid);
                pid = 0;
            }
        }
    }
    return offset;
}

void proc_read_children(int fd, pid_list *pids)
{
    proc_read_later_children(fd, 0, pids);
}

static void list_children_of_thread(int pid, int thread, pid_list *pids)
{
    int fd = proc_open_children(pid, thread);
    if (fd >= 0) {
        proc_read_children(fd, pids);
        close(fd);
    }
}

/*
 * From a census of all processes. That is reused for as long as it took, so that to list many
 * families does not take a census for each. All threads share it.
 */
static void search_for_children(int parent, pid_list *pids)
{
    static pid_list all, parents;
    static uint64_t good_until;
    static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
    pthread_mutex_lock(&lock);
    uint64_t now = clock_us(CLOCK_MONOTONIC);
    if (now >= good_until) {
        all.count = parents.count = 0;
        proc_list_all(&all);
        VEC_EACH (pid, &all) {
            struct process process;
            VEC_PUSH(&parents, proc_read(*pid, &process) ? process.parent : 0);
        }
        good_until = 2 * clock_us(CLOCK_MONOTONIC) - now;
    }
    for (size_t i = 0; i < all.count; i++)
        if (parents.items[i] == parent)
            VEC_PUSH(pids, all.items[i]);
    pthread_mutex_unlock(&lock);
}

static void list_children(const struct process *parent, pid_list *pids)
{
    if (refused.children_lists) {
        search_for_children(parent->pid, pids);
        return;
    }
    if (parent->threads <= 1) {
        list_children_of_thread(parent->pid, parent->pid, pids);
        return;
    }
    pid_list threads = {0};
    list_numbered_entries(proc_open(parent->pid, "task"), &threads);
    VEC_EACH (thread, &threads)
        list_children_of_thread(parent->pid, *thread, pids);
    VEC_FREE(&threads);
}

void proc_list_family(int pid, process_list *family)
{
    struct process process;
    if (!proc_read(pid, &process))
        return;
    VEC_PUSH(family, process);

    pid_list children = {0};
    for (size_t i = family->count - 1; i < family->count; i++) {
        int parent = family->items[i].pid;
        children.count = 0;
        list_children(&family->items[i], &children);
        /* With another parent by now, the pid may be a stranger's. */
        VEC_EACH (child, &children) {
            if (proc_read(*child, &process) && process.parent == parent)
                VEC_PUSH(family, process);
        }
    }
    VEC_FREE(&children);
}

bool proc_family_is_running(int pid)
{
    process_list family = {0};
    proc_list_family(pid, &family);
    bool is_running = false;
    VEC_EACH (process, &family)
        is_running |= process->state == 'R' || process->state == 'D';
    VEC_FREE(&family);
    return is_running;
}

bool proc_waits_for_stdin(int pid)
{
    /* The file starts with the number of the system call, and its arguments in hex. */
    char reading[32], text[32];
    int size = snprintf(reading, sizeof reading, "%d 0x0 ", SYS_read);
    if (!proc_read_text(pid, "syscall", text, sizeof text) ||
        strncmp(text, reading, (size_t)size) != 0)
        return false;
    process_list family = {0};
    proc_list_family(pid, &family);
    bool is_alone = family.count == 1 && family.items[0].threads == 1;
    VEC_FREE(&family);
    return is_alone;
}

int proc_signal(const struct process *process, int signal)
{
    if (process->pid <= 1 || process->pid == getpid())
        return -EINVAL;
    /* An open /proc/PID stands for one process, so what is checked is what is signalled. */
    int fd = proc_open(process->pid, "");
    if (fd < 0)
        return -ESRCH;
    struct process now;
    int result = -ESRCH;
    bool is_same = proc_read(process->pid, &now) && now.started == process->started;
    if (is_same && refused.pidfd_signals)
        result = signal_child(process->pid, signal);
    else if (is_same)
        result = syscall(SYS_pidfd_send_signal, fd, signal, NULL, 0) < 0 ? -errno : 0;
    close(fd);
    return result;
}

void proc_kill_family(int pid)
{
    process_list family = {0};
    proc_list_family(pid, &family);
    VEC_EACH (process, &family)
        proc_signal(process, SIGKILL);
    VEC_FREE(&family);
}

int signal_child(int pid, int signal)
{
    if (pid <= 1)
        return -EINVAL;
    return kill(pid, signal) < 0 ? -errno : 0;
}

int signal_group(int group, int signal)
{
    if (group <= 1 || group == getpgrp())
        return -EINVAL;
    return kill(-group, signal) < 0 ? -errno : 0;
}
