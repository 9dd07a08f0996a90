#include "base/host_port.h"

#include <ctype.h>

#include "base/quantity.h"

static bool has_brackets(struct bytes host)
{
    return host.size > 2 && host.data[0] == '[' && host.data[host.size - 1] == ']';
}

static struct bytes without_brackets(struct bytes host)
{
    return has_brackets(host) ? (struct bytes){host.data + 1, host.size - 2} : host;
}

static bool is_host(struct bytes host)
{
    const char *punctuation = has_brackets(host) ? ":.%" : "-_.";
    struct bytes name = without_brackets(host);
    for (size_t i = 0; i < name.size; i++)
        if (!isalnum((unsigned char)name.data[i]) && !strchr(punctuation, name.data[i]))
            return false;
    return true;
}

enum host_port_verdict host_port_parse(const char *text, const char *usual_port,
                                       struct host_port *parsed)
{
    const char *colon = strrchr(text, ':');
    if (colon && !strchr(colon, ']'))
        *parsed = (struct host_port){{text, (size_t)(colon - text)}, colon + 1, 0};
    else if (usual_port)
        *parsed = (struct host_port){bytes_of(text), usual_port, 0};
    else
        *parsed = (struct host_port){bytes_of(""), text, 0};

    uint64_t port;
    if (!parse_count(parsed->port_text, &port) || port > UINT16_MAX)
        return HOST_PORT_BAD_PORT;
    parsed->port = (uint16_t)port;
    return is_host(parsed->host) ? HOST_PORT_GOOD : HOST_PORT_BAD_HOST;
}

char *host_port_name(const struct host_port *parsed)
{
    struct bytes name = parsed->host.size ? without_brackets(parsed->host) : bytes_of("127.0.0.1");
    return xstrndup(name.data, name.size);
}
