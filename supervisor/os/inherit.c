#include "os/inherit.h"

#include <fcntl.h>
#include <signal.h>
#include <sys/signalfd.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/alloc.h"

static const int read_signals[] = {SIGTERM, SIGINT, SIGQUIT, SIGHUP, SIGUSR1, SIGTSTP};
static const int shunned_signals[] = {SIGPIPE, SIGXFSZ, SIGTTOU, SIGTTIN, SIGUSR2, SIGCHLD};

void open_standard_descriptors(void)
{
    int fd;
    do
        fd = open("/dev/null", O_RDWR);
    while (fd >= 0 && fd <= STDERR_FILENO);
    if (fd >= 0)
        close(fd);
}

static sigset_t read_set(void)
{
    sigset_t set;
    sigemptyset(&set);
    for (size_t i = 0; i < COUNT_OF(read_signals); i++)
        sigaddset(&set, read_signals[i]);
    return set;
}

bool take_over_signals(void)
{
    sigset_t blocked = read_set();
    for (size_t i = 0; i < COUNT_OF(shunned_signals); i++)
        sigaddset(&blocked, shunned_signals[i]);
    sigprocmask(SIG_SETMASK, &blocked, NULL);

    bool ignored_hangup = false;
    for (int number = 1; number < NSIG; number++) {
        struct sigaction action;
        if (sigaction(number, NULL, &action) == 0 && action.sa_handler != SIG_IGN)
            continue;
        ignored_hangup |= number == SIGHUP;
        /* Directly, as glibc refuses two signals of its own that posix_spawn() leaves ignored. */
        syscall(SYS_rt_sigaction, number, &(struct sigaction){0}, NULL, NSIG / 8);
    }
    return ignored_hangup;
}

int open_signals(bool with_children)
{
    sigset_t set = read_set();
    if (with_children)
        sigaddset(&set, SIGCHLD);
    return signalfd(-1, &set, SFD_CLOEXEC | SFD_NONBLOCK);
}
