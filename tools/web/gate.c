#include "web/gate.h"

#include <ctype.h>
#include <string.h>

#include "base/bytes.h"
#include "base/fd.h"
#include "web/address.h"

#define WHITE_SPACE " \t\r\n"

enum { TOKEN_FILE_SIZE_MAX = 4096 };

bool gate_set_token(struct gate *gate, const char *text, struct buf *error)
{
    text = bytes_without_bom(bytes_of(text)).data;
    text += strspn(text, WHITE_SPACE);
    size_t size = 0;
    while (isgraph((unsigned char)text[size]))
        size++;
    bool is_alone = !text[size + strspn(text + size, WHITE_SPACE)];
    if (!is_alone || size < TOKEN_SIZE_MIN || size > TOKEN_SIZE_MAX) {
        buf_printf(error,
                   "a token is one word of %d to %d ASCII characters; make one with "
                   "`head -c 24 /dev/urandom | base64`",
                   TOKEN_SIZE_MIN, TOKEN_SIZE_MAX);
        return false;
    }
    memcpy(gate->token, text, size);
    return true;
}

bool gate_read_token(struct gate *gate, const char *path, struct buf *error)
{
    struct buf text = {0};
    int failure = read_file_up_to(path, 0, TOKEN_FILE_SIZE_MAX, &text);
    if (failure)
        buf_printf(error, "cannot read the token: %s", strerror(failure));
    bool is_set = !failure && gate_set_token(gate, buf_text(&text), error);
    buf_free(&text);
    return is_set;
}

/*
 * Another site can point a name of its own at this machine and so read the page from a visitor's
 * browser. It cannot do that with a number.
 */
bool gate_knows_host(const struct gate *gate, const char *header)
{
    struct host_port parsed;
    if (host_port_parse(header, "80", &parsed) != HOST_PORT_GOOD || !parsed.host.size)
        return false;
    char *host = xstrndup(parsed.host.data, parsed.host.size);
    struct address address;
    bool is_known =
        address_of_host(&address, &parsed) && (gate->is_exposed || address_is_loopback(&address));
    VEC_EACH (name, &gate->hosts)
        is_known |= strcasecmp(*name, host) == 0;
    free(host);
    return is_known;
}

bool gate_accepts_token(const struct gate *gate, const char *given)
{
    char padded[sizeof gate->token] = "";
    memcpy(padded, given, strnlen(given, sizeof padded));
    volatile int difference = 0;
    for (size_t i = 0; i < sizeof padded; i++)
        difference |= padded[i] ^ gate->token[i];
    return difference == 0;
}
