#include "supervisord/xmlrpc.h"

#include <errno.h>
#include <expat.h>
#include <stdint.h>
#include <stdlib.h>

#include "base/base64.h"

#define WHITE_SPACE " \t\r\n"

/* ---- Writing ---- */

/* XML cannot carry most control characters, nor U+FFFE and U+FFFF, in any form. */
static void write_text(struct buf *out, const char *text, size_t size)
{
    size_t start = 0;
    for (size_t at = 0; at < size; at++) {
        unsigned char byte = (unsigned char)text[at];
        bool is_no_character = byte == 0xef && at + 2 < size && text[at + 1] == '\xbf' &&
                               (text[at + 2] == '\xbe' || text[at + 2] == '\xbf');
        bool is_control = byte < ' ' && byte != '\n' && byte != '\t' && byte != '\r';
        const char *instead = byte == '&'                     ? "&amp;"
                              : byte == '<'                   ? "&lt;"
                              : byte == '>'                   ? "&gt;"
                              : is_control || is_no_character ? "\xef\xbf\xbd"
                                                              : NULL;
        if (!instead)
            continue;
        buf_append(out, text + start, at - start);
        buf_puts(out, instead);
        at += is_no_character ? 2 : 0;
        start = at + 1;
    }
    buf_append(out, text + start, size - start);
}

static void write_value(struct buf *out, const json_t *value);

static void write_struct(struct buf *out, json_t *object)
{
    buf_puts(out, "<struct>\n");
    for (void *at = json_object_iter(object); at; at = json_object_iter_next(object, at)) {
        buf_puts(out, "<member>\n<name>");
        write_text(out, json_object_iter_key(at), json_object_iter_key_len(at));
        buf_puts(out, "</name>\n");
        write_value(out, json_object_iter_value(at));
        buf_puts(out, "</member>\n");
    }
    buf_puts(out, "</struct>");
}

/* The line breaks are Python's, for scripts that read an answer with grep. */
static void write_value(struct buf *out, const json_t *value)
{
    buf_puts(out, "<value>");
    switch (json_typeof(value)) {
    case JSON_OBJECT:
        write_struct(out, (json_t *)value);
        break;
    case JSON_ARRAY:
        buf_puts(out, "<array><data>\n");
        for (size_t i = 0; i < json_array_size(value); i++)
            write_value(out, json_array_get(value, i));
        buf_puts(out, "</data></array>");
        break;
    case JSON_STRING:
        buf_puts(out, "<string>");
        write_text(out, json_string_value(value), json_string_length(value));
        buf_puts(out, "</string>");
        break;
    case JSON_INTEGER:
        buf_printf(out, "<int>%lld</int>", json_integer_value(value));
        break;
    case JSON_REAL:
        buf_printf(out, "<double>%.17g</double>", json_real_value(value));
        break;
    case JSON_TRUE:
    case JSON_FALSE:
        buf_printf(out, "<boolean>%d</boolean>", json_is_true(value));
        break;
    case JSON_NULL:
        buf_puts(out, "<nil/>");
        break;
    }
    buf_puts(out, "</value>\n");
}

static void write_param(struct buf *out, const json_t *value)
{
    buf_puts(out, "<param>\n");
    write_value(out, value);
    buf_puts(out, "</param>\n");
}

void xmlrpc_write_call(struct buf *out, const char *method, const json_t *params)
{
    buf_puts(out, "<?xml version='1.0'?>\n<methodCall>\n<methodName>");
    write_text(out, method, strlen(method));
    buf_puts(out, "</methodName>\n<params>\n");
    for (size_t i = 0; i < json_array_size(params); i++)
        write_param(out, json_array_get(params, i));
    buf_puts(out, "</params>\n</methodCall>\n");
}

void xmlrpc_write_answer(struct buf *out, struct answer answer)
{
    buf_puts(out, "<?xml version='1.0'?>\n<methodResponse>\n");
    if (answer.fault) {
        json_t *fault =
            json_pack("{si sO}", "faultCode", (int)answer.fault, "faultString", answer.value);
        buf_puts(out, "<fault>\n");
        write_value(out, fault);
        buf_puts(out, "</fault>\n");
        json_decref(fault);
    } else {
        buf_puts(out, "<params>\n");
        write_param(out, answer.value);
        buf_puts(out, "</params>\n");
    }
    buf_puts(out, "</methodResponse>\n");
}

/* ---- Reading: each element, as it ends, becomes a value on a stack ---- */

struct reader {
    XML_Parser parser;
    json_t *stack;
    size_t depth, firsts[XMLRPC_DEPTH_MAX]; /* where each open element's children start */
    struct buf text;
    json_t *method, *params, *fault;
    bool is_bad;
};

static void refuse(struct reader *reader)
{
    reader->is_bad = true;
    XML_StopParser(reader->parser, XML_FALSE);
}

static json_t *read_integer(const char *text)
{
    char *end;
    errno = 0;
    long long number = strtoll(text, &end, 10);
    return end > text && !errno && !end[strspn(end, WHITE_SPACE)] ? json_integer(number) : NULL;
}

static json_t *read_real(const char *text)
{
    char *end;
    double number = strtod(text, &end);
    return end > text && !end[strspn(end, WHITE_SPACE)] ? json_real(number) : NULL;
}

static json_t *read_base64(struct bytes text)
{
    struct buf bytes = {0};
    json_t *value =
        base64_decode(&bytes, text) ? json_stringn(buf_text(&bytes), bytes.length) : NULL;
    buf_free(&bytes);
    return value;
}

static json_t *read_leaf(const char *tag, struct buf *text)
{
    if (!strcmp(tag, "int") || !strcmp(tag, "i4") || !strcmp(tag, "i8"))
        return read_integer(buf_text(text));
    if (!strcmp(tag, "boolean"))
        return json_boolean(!strcmp(buf_text(text), "1"));
    if (!strcmp(tag, "double"))
        return read_real(buf_text(text));
    if (!strcmp(tag, "base64"))
        return read_base64(bytes_in(text));
    if (!strcmp(tag, "nil"))
        return json_null();
    return json_stringn_nocheck(buf_text(text), text->length);
}

static json_t *read_list(const json_t *stack, size_t first)
{
    json_t *list = json_array();
    for (size_t i = first; i < json_array_size(stack); i++)
        json_array_append(list, json_array_get(stack, i));
    return list;
}

/* Each member has become a list of its name and its value. */
static json_t *read_struct(const json_t *stack, size_t first)
{
    json_t *object = json_object();
    for (size_t i = first; i < json_array_size(stack); i++) {
        const json_t *member = json_array_get(stack, i);
        const char *name = json_string_value(json_array_get(member, 0));
        if (json_array_size(member) != 2 || !name) {
            json_decref(object);
            return NULL;
        }
        json_object_set_nocheck(object, name, json_array_get(member, 1));
    }
    return object;
}

static json_t *read_element(struct reader *reader, const char *tag, size_t first)
{
    if (!strcmp(tag, "data") || !strcmp(tag, "params") || !strcmp(tag, "member"))
        return read_list(reader->stack, first);
    if (!strcmp(tag, "struct"))
        return read_struct(reader->stack, first);
    if (first < json_array_size(reader->stack))
        return json_incref(json_array_get(reader->stack, first));
    return !strcmp(tag, "array") || !strcmp(tag, "param") ? NULL : read_leaf(tag, &reader->text);
}

static void on_start(void *context, const char *tag, const char **attributes)
{
    (void)tag, (void)attributes;
    struct reader *reader = context;
    if (reader->depth == XMLRPC_DEPTH_MAX)
        refuse(reader);
    else
        reader->firsts[reader->depth++] = json_array_size(reader->stack);
    buf_clear(&reader->text);
}

static void on_end(void *context, const char *tag)
{
    struct reader *reader = context;
    if (reader->is_bad)
        return;
    size_t first = reader->firsts[--reader->depth];
    json_t *value = read_element(reader, tag, first);
    if (!value) {
        refuse(reader);
        return;
    }
    while (json_array_size(reader->stack) > first)
        json_array_remove(reader->stack, json_array_size(reader->stack) - 1);
    json_array_append_new(reader->stack, value);
    json_t **part = !strcmp(tag, "methodName") ? &reader->method
                    : !strcmp(tag, "params")   ? &reader->params
                    : !strcmp(tag, "fault")    ? &reader->fault
                                               : NULL;
    if (part && !*part && reader->depth == 1)
        *part = json_incref(value);
}

static void on_text(void *context, const char *text, int size)
{
    struct reader *reader = context;
    buf_append(&reader->text, text, (size_t)size);
}

/* Only a document type can declare entities, and no client sends one. */
static void on_doctype(void *context, const char *name, const char *system, const char *public,
                       int has_subset)
{
    (void)name, (void)system, (void)public, (void)has_subset;
    refuse(context);
}

static bool read_document(struct bytes document, struct reader *reader)
{
    *reader = (struct reader){.parser = XML_ParserCreate(NULL), .stack = json_array()};
    XML_SetUserData(reader->parser, reader);
    XML_SetElementHandler(reader->parser, on_start, on_end);
    XML_SetCharacterDataHandler(reader->parser, on_text);
    XML_SetStartDoctypeDeclHandler(reader->parser, on_doctype);
    return document.size <= INT32_MAX &&
           XML_Parse(reader->parser, document.data, (int)document.size, true) == XML_STATUS_OK;
}

static void free_reader(struct reader *reader)
{
    XML_ParserFree(reader->parser);
    json_decref(reader->stack);
    json_decref(reader->method);
    json_decref(reader->params);
    json_decref(reader->fault);
    buf_free(&reader->text);
}

bool xmlrpc_read_call(struct bytes document, json_t **method, json_t **params)
{
    struct reader reader;
    bool is_call = read_document(document, &reader) && json_string_length(reader.method);
    if (is_call) {
        *method = json_incref(reader.method);
        *params = reader.params ? json_incref(reader.params) : json_array();
    }
    free_reader(&reader);
    return is_call;
}

bool xmlrpc_read_answer(struct bytes document, struct answer *answer)
{
    struct reader reader;
    bool is_read = read_document(document, &reader);
    json_int_t code = json_integer_value(json_object_get(reader.fault, "faultCode"));
    json_t *text = json_object_get(reader.fault, "faultString");
    *answer = (struct answer){0};
    if (is_read && code > 0 && code <= INT32_MAX && json_is_string(text))
        *answer = (struct answer){json_incref(text), (enum rpc_code)code};
    else if (is_read)
        answer->value = json_incref(json_array_get(reader.params, 0));
    free_reader(&reader);
    return answer->value;
}
