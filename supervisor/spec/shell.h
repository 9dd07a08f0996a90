/* Just enough of sh's grammar to let the shell give way to the program that it runs. */
#ifndef SPEC_SHELL_H
#define SPEC_SHELL_H

#include "spec/arena.h"

/* The text with `exec` before its last command, where that changes nothing else; or as it is. */
const char *shell_with_exec(const char *text, struct arena *arena);

/* The program of a text that is one simple command, if only the shell's PATH decides it; or null.
 */
char *shell_program(const char *text, struct arena *arena);

#endif
