/* An XML-RPC document, as coppice-rpc reads a call and supervisorctl an answer. */
#include "fuzz/fuzz.h"
#include "supervisord/xmlrpc.h"
#include "wire/json_text.h"

/* Writing replaces what XML cannot carry, and reading folds line ends, so the second trip is exact.
 */
static struct answer round_trip(struct answer answer)
{
    struct buf text = {0};
    struct answer again;
    xmlrpc_write_answer(&text, answer);
    REQUIRE_OF(xmlrpc_read_answer(bytes_in(&text), &again), buf_text(&text));
    REQUIRE(again.fault == answer.fault && json_typeof(again.value) == json_typeof(answer.value));
    buf_free(&text);
    return again;
}

static size_t depth_of(json_t *value)
{
    size_t deepest = 0;
    void *member = json_object_iter(value);
    for (size_t i = 0; member || i < json_array_size(value); i++) {
        size_t depth = depth_of(member ? json_object_iter_value(member) : json_array_get(value, i));
        deepest = depth > deepest ? depth : deepest;
        member = json_object_iter_next(value, member);
    }
    return deepest + 1;
}

static void check_comes_back(struct answer answer)
{
    /* Each level is written as three elements, though it may have been read from one. */
    if (depth_of(answer.value) < XMLRPC_DEPTH_MAX / 4) {
        struct answer once = round_trip(answer), twice = round_trip(once);
        REQUIRE(json_equal(once.value, twice.value));
        json_decref(once.value);
        json_decref(twice.value);
    }
    json_decref(answer.value);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct bytes document = {(const char *)data, size};
    json_t *method, *params;
    struct answer answer;
    if (xmlrpc_read_call(document, &method, &params)) {
        REQUIRE(json_string_length(method) && json_is_array(params));
        json_decref(method);
        check_comes_back(answer_with(params));
    }
    if (xmlrpc_read_answer(document, &answer))
        check_comes_back(answer);
    /* Any bytes of a log. */
    check_comes_back(answer_with(json_from_bytes(document.data, size)));
    return 0;
}
