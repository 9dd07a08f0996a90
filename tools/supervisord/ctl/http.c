#include "supervisord/ctl/http.h"

#include <ctype.h>
#include <errno.h>
#include <netdb.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/base64.h"
#include "base/host_port.h"
#include "spec/characters.h"
#include "wire/connect.h"

enum { READ_BYTES = 64 << 10, ANSWER_BYTES_MAX = 1 << 30 };

/* These return a descriptor, or a negative errno. */

static int dial_first(const struct addrinfo *address)
{
    int error = EHOSTUNREACH;
    for (; address; address = address->ai_next) {
        int fd = socket(address->ai_family, SOCK_STREAM | SOCK_CLOEXEC, 0);
        if (fd >= 0 && connect(fd, address->ai_addr, address->ai_addrlen) == 0)
            return fd;
        error = error == ECONNREFUSED ? error : errno;
        if (fd >= 0)
            close(fd);
    }
    return -error;
}

static int dial_host(const char *authority)
{
    struct host_port parsed;
    if (host_port_parse(authority, "80", &parsed) != HOST_PORT_GOOD)
        return -EINVAL;
    char *host = host_port_name(&parsed);
    struct addrinfo wanted = {.ai_socktype = SOCK_STREAM}, *found;
    bool is_found = getaddrinfo(host, parsed.port_text, &wanted, &found) == 0;
    int fd = dial_first(is_found ? found : NULL);
    if (is_found)
        freeaddrinfo(found);
    free(host);
    return fd;
}

static int dial(const char *url, struct buf *host)
{
    if (after_prefix(url, "unix://")) {
        buf_puts(host, "localhost");
        return wire_dial(url + strlen("unix://"), true);
    }
    if (!after_prefix(url, "http://"))
        return -EPROTONOSUPPORT;
    struct bytes authority = bytes_before(bytes_of(url + strlen("http://")), '/');
    const char *at = memrchr(authority.data, '@', authority.size);
    size_t skipped = at ? (size_t)(at + 1 - authority.data) : 0;
    buf_append(host, authority.data + skipped, authority.size - skipped);
    return dial_host(buf_text(host));
}

static void write_head(struct buf *out, const struct ctl_settings *settings, const char *host,
                       const char *path, const struct buf *document)
{
    buf_puts(out, document ? "POST " : "GET ");
    for (const unsigned char *at = (const unsigned char *)path; *at; at++)
        buf_printf(out, isalnum(*at) || strchr("/:-_.*", *at) ? "%c" : "%%%02X", *at);
    buf_printf(out, " HTTP/1.1\r\nHost: %s\r\n", host);
    if (settings->username && settings->password) {
        char *pair = xasprintf("%s:%s", settings->username, settings->password);
        buf_puts(out, "Authorization: Basic ");
        base64_encode(out, bytes_of(pair));
        buf_puts(out, "\r\n");
        free(pair);
    }
    if (document)
        buf_printf(out, "Content-Type: text/xml\r\nContent-Length: %zu\r\n", document->length);
    buf_puts(out, "\r\n");
}

static void fail(struct request *request, int error)
{
    request->error = error;
    request->is_over = true;
}

void request_send(struct request *request, const struct ctl_settings *settings, const char *path,
                  const struct buf *document)
{
    struct buf host = {0}, out = {0};
    *request = (struct request){.fd = dial(settings->url, &host)};
    http_parser_init(&request->parser, HTTP_RESPONSE);
    if (request->fd < 0)
        fail(request, -request->fd);
    write_head(&out, settings, buf_text(&host), path, document);
    if (document)
        buf_append(&out, document->data, document->length);
    /* A server that stops reading may have left a refusal, which the first read will find. */
    for (ssize_t sent;
         out.length && (sent = send(request->fd, out.data, out.length, MSG_NOSIGNAL)) > 0;)
        buf_consume(&out, (size_t)sent);
    buf_free(&host);
    buf_free(&out);
}

static struct request *request_of(http_parser *parser)
{
    return CONTAINER_OF(parser, struct request, parser);
}

static int on_head(http_parser *parser)
{
    request_of(parser)->status = parser->status_code;
    return 0;
}

static int on_body(http_parser *parser, const char *bytes, size_t size)
{
    buf_append(&request_of(parser)->body, bytes, size);
    return 0;
}

static int on_end(http_parser *parser)
{
    request_of(parser)->is_over = true;
    return 0;
}

void request_read(struct request *request)
{
    static const http_parser_settings handlers = {
        .on_headers_complete = on_head, .on_body = on_body, .on_message_complete = on_end};
    char bytes[READ_BYTES];
    ssize_t size = read(request->fd, bytes, sizeof bytes);
    if (size < 0) {
        fail(request, errno);
        return;
    }
    size_t parsed = http_parser_execute(&request->parser, &handlers, bytes, (size_t)size);
    if (request->body.length > ANSWER_BYTES_MAX)
        fail(request, EMSGSIZE);
    else if (!request->is_over && (!size || parsed < (size_t)size))
        fail(request, size ? EPROTO : ECONNRESET);
}

void request_close(struct request *request)
{
    if (request->fd >= 0)
        close(request->fd);
    buf_free(&request->body);
}
