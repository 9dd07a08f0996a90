#include "wire/json_text.h"

#include "base/text.h"

json_t *json_from_bytes(const char *bytes, size_t size)
{
    json_t *string = json_stringn(size ? bytes : "", size);
    if (string)
        return string;
    struct buf valid = {0};
    text_utf8(&valid, bytes, size);
    string = json_stringn_nocheck(valid.data, valid.length);
    buf_free(&valid);
    return string;
}

json_t *json_from_text(const char *text)
{
    return text ? json_from_bytes(text, strlen(text)) : json_null();
}

void json_set_bytes(json_t *object, const char *key, struct bytes bytes)
{
    json_object_set_new(object, key, json_from_bytes(bytes.data, bytes.size));
    if (text_is_utf8(bytes.data, bytes.size))
        return;
    struct buf hex = {0};
    for (size_t i = 0; i < bytes.size; i++) {
        buf_putc(&hex, "0123456789abcdef"[(unsigned char)bytes.data[i] >> 4]);
        buf_putc(&hex, "0123456789abcdef"[bytes.data[i] & 0xf]);
    }
    char *hex_key = xasprintf("%s_hex", key);
    json_object_set_new(object, hex_key, json_from_bytes(hex.data, hex.length));
    free(hex_key);
    buf_free(&hex);
}

static int append_piece(const char *bytes, size_t size, void *out)
{
    buf_append(out, bytes, size);
    return 0;
}

void buf_append_json(struct buf *out, const json_t *value)
{
    json_dump_callback(value, append_piece, out,
                       JSON_COMPACT | JSON_ENCODE_ANY | JSON_REAL_PRECISION(15));
}
