/* Members of JSON objects. Text may be any bytes; what is not UTF-8 is replaced. */
#ifndef DAEMON_JSON_H
#define DAEMON_JSON_H

#include <jansson.h>
#include <stdbool.h>
#include <stdint.h>

#include "base/bytes.h"
#include "wire/json_text.h"

/* Each takes the reference to a value. Null text, and a pid of 0, give null. */
void put_value(json_t *object, const char *key, json_t *value);
void put_text(json_t *object, const char *key, const char *text);
void put_number(json_t *object, const char *key, uint64_t number);
void put_flag(json_t *object, const char *key, bool flag);
void put_pid(json_t *object, const char *key, int pid);
/* Leaves `text` empty for the next use. */
void put_buf(json_t *object, const char *key, struct buf *text);

/* {"kind": KIND} */
json_t *new_item(const char *kind);
void put_base64(json_t *item, const char *key, struct bytes bytes);

#endif
