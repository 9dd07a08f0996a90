/*
 * Coppice is two processes. The one that the user started is the keeper: the parent of every
 * worker, and the holder of every descriptor that must last. It reads no config and decides
 * nothing. Its child the supervisor does, and may die or be replaced while the workers run on.
 */
#ifndef KEEPER_KEEPER_H
#define KEEPER_KEEPER_H

/* For a bad config or usage, and for anything else that keeps the tree from starting. */
enum { EXIT_NOT_STARTED = 2 };

/* Gives each supervisor `argv`. Returns Coppice's exit status, once nothing of the tree is left. */
int keeper_run(char **argv);

#endif
