#include "os/terminal.h"

#include <errno.h>
#include <fcntl.h>
#include <stdint.h>
#include <stdlib.h>
#include <sys/ioctl.h>
#include <termios.h>

#include "base/fd.h"

enum { USUAL_ROWS = 24, USUAL_COLUMNS = 80, FEWEST_COLUMNS = 40 };

static void set_up(int fd, int margin)
{
    struct winsize own = {0}, size = {.ws_row = USUAL_ROWS, .ws_col = USUAL_COLUMNS};
    if (ioctl(STDOUT_FILENO, TIOCGWINSZ, &own) == 0 && own.ws_row &&
        own.ws_col >= FEWEST_COLUMNS + margin)
        size = (struct winsize){.ws_row = own.ws_row, .ws_col = (uint16_t)(own.ws_col - margin)};
    ioctl(fd, TIOCSWINSZ, &size);

    struct termios modes;
    if (tcgetattr(fd, &modes) < 0)
        return;
    /* Whoever typed Ctrl-S or Ctrl-Z may leave, and there is no shell to resume the worker. */
    modes.c_iflag = (modes.c_iflag & ~(tcflag_t)IXON) | IUTF8;
    modes.c_cc[VSUSP] = _POSIX_VDISABLE;
    tcsetattr(fd, TCSANOW, &modes);
}

int terminal_open(struct terminal *terminal, uid_t owner, int margin)
{
    enum { FLAGS = O_RDWR | O_NOCTTY | O_CLOEXEC };
    *terminal = (struct terminal){posix_openpt(FLAGS | O_NONBLOCK), -1};
    if (terminal->ours < 0 || unlockpt(terminal->ours) < 0 ||
        (terminal->theirs = ioctl(terminal->ours, TIOCGPTPEER, FLAGS)) < 0) {
        int error = errno;
        fd_close(&terminal->ours);
        return -error;
    }
    /* Without the right to give it away, all that fails is opening it by name. */
    (void)!fchown(terminal->theirs, owner, (gid_t)-1);
    set_up(terminal->theirs, margin);
    return 0;
}
