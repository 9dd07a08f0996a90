/* The answers to `status` and to `usage` in Prometheus's text format. */
#ifndef REPORT_METRICS_H
#define REPORT_METRICS_H

#include <jansson.h>

#include "base/buf.h"

#define METRICS_CONTENT_TYPE "text/plain; version=0.0.4; charset=utf-8"

struct scrape *metrics_begin(void);
/* Takes in an item of either answer, and borrows it. `scrape` is from metrics_begin(). */
void metrics_add(void *scrape, json_t *item);
/* Appends the text, unless `out` is null, and frees the scrape. */
void metrics_end(struct scrape *scrape, struct buf *out);

#endif
