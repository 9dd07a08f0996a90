/* The program's timers. The conductor sends each to its mailbox when it is due. */
#ifndef LIB_TIMERS_H
#define LIB_TIMERS_H

#include "runtime.h"

#define NEVER UINT64_MAX

struct timers *timers_new(struct coppice *runtime);
void timers_free(struct timers *timers);
/* Posts those that are due, and returns when the next one will be, or NEVER. */
uint64_t timers_fire(struct timers *timers, uint64_t now);

#endif
