#include "daemon/json.h"

#include "base/base64.h"

void put_value(json_t *object, const char *key, json_t *value)
{
    json_object_set_new_nocheck(object, key, value);
}

void put_text(json_t *object, const char *key, const char *text)
{
    put_value(object, key, json_from_text(text));
}

void put_number(json_t *object, const char *key, uint64_t number)
{
    put_value(object, key, json_integer((json_int_t)number));
}

void put_flag(json_t *object, const char *key, bool flag)
{
    put_value(object, key, json_boolean(flag));
}

void put_pid(json_t *object, const char *key, int pid)
{
    put_value(object, key, pid ? json_integer(pid) : json_null());
}

void put_buf(json_t *object, const char *key, struct buf *text)
{
    put_value(object, key, json_from_bytes(text->data, text->length));
    buf_clear(text);
}

json_t *new_item(const char *kind)
{
    json_t *item = json_object();
    put_text(item, "kind", kind);
    return item;
}

void put_base64(json_t *item, const char *key, struct bytes bytes)
{
    struct buf text = {0};
    base64_encode(&text, bytes);
    put_buf(item, key, &text);
    buf_free(&text);
}
