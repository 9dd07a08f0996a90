/* What the store's tables hold, and how a batch changes them. For the store's thread. */
#ifndef DAEMON_STORE_TABLES_H
#define DAEMON_STORE_TABLES_H

#include "daemon/store/batch.h"
#include "daemon/store/database.h"
#include "daemon/store/marks.h"

extern const char tables_schema[];

/* Takes in what the marks say, and makes each cast that is left wait to be fetched again. */
bool tables_recover(struct database *database, const struct marks *marks);
void tables_apply(struct database *database, struct store_batch *batch);

#endif
