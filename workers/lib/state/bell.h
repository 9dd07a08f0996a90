/*
 * SQLite can only poll for its write lock. So that the lock does not lie idle between routees, one
 * that lets it go rings a bell which the others wait for. It is only a hint: nothing depends on it.
 */
#ifndef LIB_STATE_BELL_H
#define LIB_STATE_BELL_H

#include <sqlite3.h>

struct bell;

/* Call it in a transaction. The bell, which may be null, lasts as long as the connection. */
const struct bell *bell_find(sqlite3 *db);
/* Returns at the next ring, or after a millisecond. */
void bell_wait(const struct bell *bell);
void bell_ring(const struct bell *bell);

#endif
