/* The form of Coppice's own messages, which the keeper and the supervisor share. */
#ifndef OS_VOICE_H
#define OS_VOICE_H

#include <stdbool.h>

#include "base/buf.h"

void voice_use_json(bool uses_json);
/* Appends each line of `text`, made safe for a terminal, as "coppice: LINE" or a JSON record. */
void voice_put(struct buf *out, const char *text);

#endif
