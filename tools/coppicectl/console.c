#include "coppicectl/console.h"

#include <errno.h>
#include <poll.h>
#include <sys/ioctl.h>
#include <sys/signalfd.h>
#include <unistd.h>

#include "base/text.h"

/* Resets the colours, and erases what a full screen has left below the cursor. */
#define CLEAN_SLATE "\x1b[0m\x1b[J"

enum { USUAL_ROWS = 24 };

void console_open(struct console *console)
{
    static const int heard[] = {SIGWINCH, SIGINT, SIGTERM, SIGHUP, SIGQUIT, SIGPIPE};
    *console = (struct console){0};
    console->is_terminal = tcgetattr(STDIN_FILENO, &console->usual) == 0;
    sigset_t set;
    sigemptyset(&set);
    for (size_t i = 0; i < COUNT_OF(heard); i++)
        sigaddset(&set, heard[i]);
    sigprocmask(SIG_BLOCK, &set, &console->usual_mask);
    console->signals = signalfd(-1, &set, SFD_CLOEXEC | SFD_NONBLOCK);
    console_set_raw(console, false);
}

void console_set_raw(struct console *console, bool is_raw)
{
    if (!console->is_terminal)
        return;
    struct termios modes = console->usual;
    modes.c_cc[VEOL] = LEAVING_KEY; /* so that it needs no Enter */
    modes.c_cc[VSUSP] = _POSIX_VDISABLE;
    if (is_raw)
        cfmakeraw(&modes);
    tcsetattr(STDIN_FILENO, TCSANOW, &modes);
    console->is_raw = is_raw;
}

static bool read_size(struct winsize *size)
{
    return (ioctl(STDOUT_FILENO, TIOCGWINSZ, size) == 0 ||
            ioctl(STDIN_FILENO, TIOCGWINSZ, size) == 0) &&
           size->ws_row && size->ws_col;
}

int console_rows(void)
{
    struct winsize size;
    return read_size(&size) ? size.ws_row : USUAL_ROWS;
}

void console_share_size(int terminal, bool redraws)
{
    struct winsize size;
    if (!read_size(&size))
        return;
    /* The kernel signals any change, and programs do not look at the pixels. */
    struct winsize other = size;
    other.ws_xpixel++;
    if (redraws)
        ioctl(terminal, TIOCSWINSZ, &other);
    ioctl(terminal, TIOCSWINSZ, &size);
}

static bool write_waiting(int fd, struct bytes bytes)
{
    for (size_t done = 0; done < bytes.size;) {
        ssize_t count = write(fd, bytes.data + done, bytes.size - done);
        if (count < 0 && errno != EAGAIN && errno != EINTR)
            return false;
        if (count < 0)
            poll(&(struct pollfd){fd, POLLOUT, 0}, 1, -1);
        else
            done += (size_t)count;
    }
    return true;
}

/* A raw terminal adds no returns of its own. */
static bool write_lines(const struct console *console, int fd, struct bytes text)
{
    if (!console->is_raw || !isatty(fd))
        return write_waiting(fd, text);
    struct buf lines = {0};
    for (size_t i = 0; i < text.size; i++) {
        if (text.data[i] == '\n')
            buf_putc(&lines, '\r');
        buf_putc(&lines, text.data[i]);
    }
    bool is_written = write_waiting(fd, bytes_in(&lines));
    buf_free(&lines);
    return is_written;
}

bool console_show(struct console *console, struct bytes output, bool is_from_terminal)
{
    if (!output.size)
        return true;
    if (is_from_terminal)
        terminal_modes_follow(&console->modes, output);
    console->is_mid_line = output.data[output.size - 1] != '\n';
    console->was_drawn_on |= is_from_terminal;
    return is_from_terminal ? write_waiting(STDOUT_FILENO, output)
                            : write_lines(console, STDOUT_FILENO, output);
}

void console_say(struct console *console, const char *format, ...)
{
    struct buf text = {0}, line = {0};
    va_list args;
    va_start(args, format);
    buf_vprintf(&text, format, args);
    va_end(args);
    buf_puts(&line, console->is_mid_line ? "\ncoppicectl: " : "coppicectl: ");
    text_plain(&line, text.data, text.length);
    buf_putc(&line, '\n');
    write_lines(console, STDERR_FILENO, bytes_in(&line));
    console->is_mid_line = false;
    buf_free(&line);
    buf_free(&text);
}

void console_reset(struct console *console)
{
    struct buf codes = {0};
    terminal_modes_leave(&console->modes, &codes);
    buf_puts(&codes, CLEAN_SLATE);
    if (console->was_drawn_on && isatty(STDOUT_FILENO))
        write_waiting(STDOUT_FILENO, bytes_in(&codes));
    buf_free(&codes);
    console->modes = (struct terminal_modes){0};
    console->was_drawn_on = false;
}

void console_close(struct console *console)
{
    console_reset(console);
    if (console->is_terminal)
        tcsetattr(STDIN_FILENO, TCSANOW, &console->usual);
    close(console->signals);
    sigprocmask(SIG_SETMASK, &console->usual_mask, NULL);
}
