/* The config that is meant when none is named: the same for Coppice and for its clients. */
#ifndef WIRE_NEARBY_H
#define WIRE_NEARBY_H

#include <stdbool.h>

#include "base/buf.h"
#include "wire/runtime.h"

#define LOCAL_CONFIG "coppice.ini"
#define NEARBY_CONFIGS LOCAL_CONFIG ", Procfile.dev or Procfile"

/*
 * Appends the configs of the nearest directory that has any, here or above, the preferred one
 * first. One above must belong to the user or to root. If the preferred one does not, it appends
 * nothing and says why in `refusal`.
 */
void nearby_list(path_list *configs, struct buf *refusal);
/* The preferred one, to be freed. Null, with the reason and the remedy, if there is none. */
char *nearby_config(struct buf *error);
bool nearby_exists(void);

#endif
