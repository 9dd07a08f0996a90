/* One look at a tree: the answers to `status` and then to `usage`, joined by name. */
#ifndef REPORT_SNAPSHOT_H
#define REPORT_SNAPSHOT_H

#include <jansson.h>
#include <stdbool.h>

#include "base/table.h"
#include "base/vec.h"

/* A zeroed one is empty. */
struct snapshot {
    json_t *tree;        /* the summary of `status` */
    json_t *sample;      /* that of `usage`: when it was taken, and Coppice's own use */
    VEC(json_t *) nodes; /* parents first; a process has the fields of its `usage` item too */
    struct table by_name;
};

/* Takes in an item of either answer, and borrows it. `snapshot` is a struct snapshot. */
void snapshot_add(void *snapshot, json_t *item);
void snapshot_free(struct snapshot *snapshot);

struct worker_count {
    char text[96];
};

/* From the summary of `status`: "3 workers", or "1 of 3 down, 1 flapping". */
struct worker_count count_workers(const json_t *tree);

#endif
