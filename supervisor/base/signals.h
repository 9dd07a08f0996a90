/* Signal names, without their SIG prefix. */
#ifndef BASE_SIGNALS_H
#define BASE_SIGNALS_H

/* Takes TERM, sigterm or 15. Returns 0 for anything that is no signal. */
int signal_from_name(const char *text);
/* "TERM", or the number for a signal with no name; the latter lasts until the next call. */
const char *signal_name(int number);

#endif
