/* What coppice-web reads before it knows who asks: a Host header, then a token on the next line. */
#include <strings.h>

#include "fuzz/fuzz.h"
#include "web/gate.h"

#define TOKEN "0123456789abcdef"

/* No name that another site could point at this machine gets in. */
static void check_host(const char *header)
{
    bool is_local = gate_knows_host(&(struct gate){0}, header);
    bool is_known = gate_knows_host(&(struct gate){.is_exposed = true}, header);
    REQUIRE(is_known || !is_local);
    size_t length = strcspn(header, ":");
    bool is_name = *header != '[' && strspn(header, "0123456789.") < length;
    if (is_known && is_name)
        REQUIRE(length == strlen("localhost") && !strncasecmp(header, "localhost", length));
    if (is_local && !is_name)
        REQUIRE(*header == '[' || !strncmp(header, "127.", strlen("127.")));
}

static void check_token(const char *given)
{
    REQUIRE(gate_accepts_token(&(struct gate){.token = TOKEN}, given) == !strcmp(given, TOKEN));
    struct gate gate = {0};
    struct buf error = {0};
    if (gate_set_token(&gate, given, &error))
        REQUIRE(strlen(gate.token) >= TOKEN_SIZE_MIN && strstr(given, gate.token));
    buf_free(&error);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct bytes input = {(const char *)data, size}, first = cut(&input, "\n");
    char *header = xstrndup(first.data, first.size), *token = xstrndup(input.data, input.size);
    check_host(header);
    check_token(token);
    free(header);
    free(token);
    return 0;
}
