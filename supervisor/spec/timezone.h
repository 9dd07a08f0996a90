/* Finding a time zone on this machine, as the C library would. */
#ifndef SPEC_TIMEZONE_H
#define SPEC_TIMEZONE_H

#include "base/buf.h"
#include "spec/spec.h"

/*
 * `name` is such as Europe/Berlin, or null for the machine's zone. The result lasts as long as the
 * spec, which must still be loading. Null, with the reason.
 */
const struct zone *timezone_find(struct spec *spec, const char *name, struct buf *error);

#endif
