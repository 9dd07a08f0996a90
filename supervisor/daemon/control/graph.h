/* A config's sections and the relations between them, as the items that wire/diagram.h draws. */
#ifndef DAEMON_CONTROL_GRAPH_H
#define DAEMON_CONTROL_GRAPH_H

#include <jansson.h>

#include "spec/spec.h"

/* An array, with no states. */
json_t *graph_of_spec(const struct spec *spec);

#endif
