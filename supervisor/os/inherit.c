#include "os/inherit.h"

#include <fcntl.h>
#include <signal.h>
#include <sys/auxv.h>
#include <sys/resource.h>
#include <sys/signalfd.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/alloc.h"

static const int read_signals[] = {SIGTERM, SIGINT, SIGQUIT, SIGHUP, SIGUSR1, SIGUSR2, SIGTSTP};
static const int shunned_signals[] = {SIGPIPE, SIGXFSZ, SIGTTOU, SIGTTIN, SIGCHLD};

void open_standard_descriptors(void)
{
    int fd;
    do
        fd = open("/dev/null", O_RDWR);
    while (fd >= 0 && fd <= STDERR_FILENO);
    if (fd >= 0)
        close(fd);
}

const char *own_program_path(void)
{
    return (const char *)getauxval(AT_EXECFN); // NOLINT(performance-no-int-to-ptr)
}

struct file_limits raise_file_limit(void)
{
    enum { TABLE_SIZE = 32768 };
    struct rlimit given;
    getrlimit(RLIMIT_NOFILE, &given);
    bool is_raised =
        setrlimit(RLIMIT_NOFILE, &(struct rlimit){given.rlim_max, given.rlim_max}) == 0;
    struct file_limits limits = {given.rlim_cur, is_raised ? given.rlim_max : given.rlim_cur};

    /* Once there are threads, each doubling of the table stalls for some 10 ms. So grow it now. */
    int highest = fcntl(STDIN_FILENO, F_DUPFD_CLOEXEC,
                        (int)(limits.raised < TABLE_SIZE ? limits.raised : TABLE_SIZE) - 1);
    if (highest >= 0)
        close(highest);
    return limits;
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
