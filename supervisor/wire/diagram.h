/* Draws the items of the verb `graph`, given as an array. An item with no state has no colour. */
#ifndef WIRE_DIAGRAM_H
#define WIRE_DIAGRAM_H

#include <jansson.h>

#include "base/buf.h"

enum diagram_format { DIAGRAM_GRAPHVIZ, DIAGRAM_MERMAID };

void diagram_draw(const json_t *items, enum diagram_format format, struct buf *out);

#endif
