/* HOST:PORT, as a config, a command line or a Host header writes it. No name is looked up. */
#ifndef BASE_HOST_PORT_H
#define BASE_HOST_PORT_H

#include <stdint.h>

#include "base/bytes.h"

/* Its texts point into what was parsed, and are set even if that was refused. */
struct host_port {
    struct bytes host; /* with the brackets of an IPv6 address; empty if there is none */
    const char *port_text;
    uint16_t port;
};

enum host_port_verdict { HOST_PORT_GOOD, HOST_PORT_BAD_PORT, HOST_PORT_BAD_HOST };

/* [HOST:]PORT, or HOST[:PORT] where there is a `usual_port`. Port 0 is accepted. */
enum host_port_verdict host_port_parse(const char *text, const char *usual_port,
                                       struct host_port *parsed);
/* The host with no brackets, or 127.0.0.1 if there is none. The caller frees it. */
NEVER_NULL char *host_port_name(const struct host_port *parsed);

#endif
