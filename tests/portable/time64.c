/*
 * For a 32-bit system with a 64-bit time_t. Raw system calls still take the kernel's narrow times
 * there, and not the C library's structs.
 */
#include <assert.h>
#include <sys/wait.h>
#include <unistd.h>

#include "../../workers/lib/clock.h"
#include "../../workers/lib/state/bell.h"
#include "keeper/main_process.h"

static uint64_t microseconds(struct timeval time)
{
    return (uint64_t)time.tv_sec * 1000000 + (uint64_t)time.tv_usec;
}

static void a_childs_processor_time_is_read(void)
{
    enum { WORK_US = 30000 };
    int child = fork();
    assert(child >= 0);
    while (!child)
        if (clock_ns(CLOCK_PROCESS_CPUTIME_ID) / NS_PER_US > WORK_US)
            _exit(7);
    waitid(P_PID, (id_t)child, &(siginfo_t){0}, WEXITED | WNOWAIT);
    struct relay_message end = {0};
    bool has_ended = main_process_read_end(&(struct main_process){child, child}, &end);
    struct rusage used;
    wait4(child, NULL, 0, &used);
    assert(has_ended && WEXITSTATUS(end.value) == 7);
    assert(end.number > WORK_US / 2);
    assert(end.number <= microseconds(used.ru_utime) + microseconds(used.ru_stime));
}

static void a_silent_bell_is_waited_for(void)
{
    enum { WAITS = 20 };
    uint32_t wal_index_version = 3007000;
    uint64_t began = now_ns();
    for (int i = 0; i < WAITS; i++)
        bell_wait((const struct bell *)&wal_index_version);
    assert(now_ns() - began >= (uint64_t)WAITS * NS_PER_MS);
}

int main(void)
{
    a_childs_processor_time_is_read();
    a_silent_bell_is_waited_for();
    return 0;
}
