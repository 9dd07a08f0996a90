/* A runtime's options, completed from the worker's keys and the defaults. */
#ifndef LIB_OPTIONS_H
#define LIB_OPTIONS_H

#include "coppice.h"

/* Completes them in place. On success their strings are copies, for options_free(). */
int options_complete(struct coppice_options *options, bool is_worker);
void options_free(struct coppice_options *options);

#endif
