/*
 * Plays clients and workers against the daemon, whole but for its launcher. Each line of a script
 * is a letter, a digit for who acts, a space, and text for unescape().
 *
 *     Client 0 to 3, on the control socket        Worker 0 to 9, in the order of their start
 *     r  a request, as JSON                       o  bytes on its stdout or its channel
 *     m  a message: TYPE|ID|NAME|KEY|BODY         a  a message on its channel
 *     b  bytes, with no frame put around them     e  bytes on its stderr
 *     h  it hangs up                              c  it closes its stdout or its channel
 *                                                 x  it exits, with that code
 *                                                 q  bytes, and then its stdin, on its stdout
 *     Client 4 and 5, on `serve`: b and h
 */
#ifndef FUZZ_SCRIPT_H
#define FUZZ_SCRIPT_H

#include "fuzz/fuzz.h"

/* `edited` is what a reload finds in the file. A `serve` address must be unix:serve.sock. */
void script_play(const char *config, const char *edited, struct bytes script);

#endif
