/* A config's sections and the relations between them, as the items that wire/diagram.h draws. */
#ifndef DAEMON_VIEW_GRAPH_H
#define DAEMON_VIEW_GRAPH_H

#include "daemon/control/request.h"
#include "spec/spec.h"

/* An array, with no states. */
json_t *graph_of_spec(const struct spec *spec);
/* Its context is the struct control. */
verb_handler serve_graph;

#endif
