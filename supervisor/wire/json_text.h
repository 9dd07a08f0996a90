/* Between bytes and JSON. A string holds only UTF-8, so each bad byte becomes U+FFFD. */
#ifndef WIRE_JSON_TEXT_H
#define WIRE_JSON_TEXT_H

#include <jansson.h>

#include "base/bytes.h"

json_t *json_from_bytes(const char *bytes, size_t size);
/* Null gives JSON's null. */
json_t *json_from_text(const char *text);

/* Bytes that are not UTF-8 are also given as KEY_hex, from which they can be had exactly. */
void json_set_bytes(json_t *object, const char *key, struct bytes bytes);

/* Appends any value, compactly. */
void buf_append_json(struct buf *out, const json_t *value);

#endif
