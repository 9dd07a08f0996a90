/* The caller's terminal while it is attached. Each function is harmless if there is none. */
#ifndef COPPICECTL_CONSOLE_H
#define COPPICECTL_CONSOLE_H

#include <signal.h>
#include <termios.h>

#include "base/terminal_modes.h"

enum { LEAVING_KEY = 0x1d }; /* Ctrl-] */

struct console {
    bool is_terminal; /* stdin is one */
    bool is_raw, is_mid_line, was_drawn_on;
    struct terminal_modes modes;
    struct termios usual;
    sigset_t usual_mask;
    int signals; /* a signalfd, for resizing and all that would end us */
};

void console_open(struct console *console);
/* Raw for a worker's terminal, which does its own echoing and editing. Else it reads lines. */
void console_set_raw(struct console *console, bool is_raw);
int console_rows(void);
/* Gives a worker's terminal the same size. With `redraws`, it hears of that even if it had it. */
void console_share_size(int terminal, bool redraws);
/* False if nobody reads it any more. */
bool console_show(struct console *console, struct bytes output, bool is_from_terminal);
/* A line of Coppice's own, on stderr. */
void console_say(struct console *console, const char *format, ...) PRINTF_LIKE(2, 3);
/* Undoes whatever modes the worker has set. */
void console_reset(struct console *console);
void console_close(struct console *console);

#endif
