/* A private directory, which is all of the file system that a fuzzed config can see. */
#ifndef FUZZ_SANDBOX_H
#define FUZZ_SANDBOX_H

#include "fuzz/fuzz.h"

/* Valid until the next call. The directory is made at the first, and removed at exit. */
const char *sandbox_path(const char *name);
/* `name` may start with conf.d/. */
void sandbox_write(const char *name, struct bytes contents);
void sandbox_empty(void);

/* While it is on, no path outside exists, and the only user is "app". */
void sandbox_confine(bool is_on);
bool sandbox_holds(const char *path);

/* Stands in for each call that would start or signal a process. */
_Noreturn void sandbox_forbid(void);

#endif
