#include "spec/values.h"

#include <limits.h>

#include "base/host_port.h"
#include "spec/characters.h"
#include "spec/expression.h"
#include "spec/files.h"
#include "spec/words.h"

bool parse_boolean(const char *text, bool *value)
{
    static const char *const words[] = {"false", "true", "no", "yes", "off", "on", "0", "1"};
    for (size_t i = 0; i < COUNT_OF(words); i++) {
        if (is_keyword(text, words[i])) {
            *value = i % 2;
            return true;
        }
    }
    return false;
}

static const char *keep(const struct setting_place *place, char *text)
{
    const char *kept = arena_share_text(place->arena, text);
    free(text);
    return kept;
}

const char *resolve_path(const char *text, const struct setting_place *place)
{
    if (!*text) {
        buf_puts(place->error, "the path is empty");
        return NULL;
    }
    const char *path = keep(place, path_join(place->directory, text));
    if (strlen(path) < PATH_MAX)
        return path;
    buf_printf(place->error, "the path is longer than Linux's limit of %d bytes", PATH_MAX - 1);
    return NULL;
}

static bool parse_host_port(const char *text, const char *usual_port,
                            const struct setting_place *place, struct address *address)
{
    struct host_port parsed;
    enum host_port_verdict verdict = host_port_parse(text, usual_port, &parsed);
    if (verdict == HOST_PORT_BAD_PORT || !parsed.port) {
        buf_printf(place->error, "\"%.80s\" is not a port; give a number from 1 to 65535",
                   parsed.port_text);
        return false;
    }
    char *host = host_port_name(&parsed);
    if (verdict == HOST_PORT_BAD_HOST) {
        buf_printf(place->error,
                   "\"%.80s\" is not a host; give a name, an address such as 0.0.0.0, or an IPv6 "
                   "address in brackets",
                   host);
    } else {
        bool is_ipv6 = strchr(host, ':');
        address->kind = ADDRESS_TCP;
        address->host = arena_share_text(place->arena, host);
        address->port = parsed.port;
        address->text = keep(place, xasprintf("tcp:%s%s%s:%u", is_ipv6 ? "[" : "", host,
                                              is_ipv6 ? "]" : "", parsed.port));
    }
    free(host);
    return verdict == HOST_PORT_GOOD;
}

bool parse_port(const char *text, const struct setting_place *place, struct address *address)
{
    const char *rest = after_prefix(text, "tcp:");
    return parse_host_port(rest ? skip_blanks(rest) : text, NULL, place, address);
}

bool parse_address(const char *text, const struct setting_place *place, struct address *address)
{
    const char *rest = after_prefix(text, "unix:");
    if (rest) {
        address->path = resolve_path(skip_blanks(rest), place);
        if (!address->path)
            return false;
        if (strlen(address->path) > MAX_SOCKET_PATH_BYTES) {
            buf_printf(
                place->error,
                "%s is longer than Linux's limit of %d bytes for a socket; pick a shorter path",
                address->path, MAX_SOCKET_PATH_BYTES);
            return false;
        }
        address->kind = ADDRESS_UNIX;
        address->text = keep(place, xasprintf("unix:%s", address->path));
        return true;
    }
    rest = after_prefix(text, "tcp:");
    if (!rest) {
        buf_printf(place->error, "\"%.80s\" is not an address; write tcp:[HOST:]PORT or unix:PATH",
                   text);
        return false;
    }
    rest = strncmp(rest, "//", 2) ? skip_blanks(rest) : rest + 2;
    return parse_host_port(rest, NULL, place, address);
}

char **parse_command(const char *value, const struct setting_place *place)
{
    size_t name_length = variable_name_length(value);
    if (name_length && value[name_length] == '=') {
        buf_printf(place->error,
                   "only a shell would take %.*s=... for a variable; move it to `env`",
                   (int)name_length, value);
        return NULL;
    }
    char **argv = expand_words(value, SPLIT_COMMAND, place->scope, place->arena, place->error);
    if (!argv || (argv[0] && *argv[0]))
        return argv;
    buf_puts(place->error, "it names no program");
    return NULL;
}

static bool parse_url(const char *rest, const struct setting_place *place, struct probe *probe)
{
    size_t host_length = strcspn(rest, "/?#");
    char *host = probe->is_on_own_port ? xstrdup("localhost") : xstrndup(rest, host_length);
    bool is_good = parse_host_port(host, "80", place, &probe->address);
    free(host);

    /* Escaped, so that nothing in it can end the request's line. */
    struct buf path = {0};
    if (rest[host_length] != '/')
        buf_putc(&path, '/');
    for (const char *at = rest + host_length; *at && *at != '#'; at++) {
        unsigned char byte = (unsigned char)*at;
        buf_printf(&path, byte > ' ' && byte < 0x7f ? "%c" : "%%%02X", byte);
    }
    probe->kind = PROBE_HTTP;
    probe->http_path = keep(place, buf_take(&path));
    return is_good;
}

static bool parse_network_probe(const char *text, const struct setting_place *place,
                                struct probe *probe)
{
    probe->text = arena_text(place->arena, text);
    probe->is_on_own_port = *text == '/';
    const char *url = probe->is_on_own_port ? text : after_prefix(text, "http://");
    if (url)
        return parse_url(url, place, probe);
    probe->kind = PROBE_CONNECT;
    if (after_prefix(text, "tcp:") || after_prefix(text, "unix:"))
        return parse_address(text, place, &probe->address);
    if (after_prefix(text, "https:"))
        buf_puts(place->error, "probes do not speak TLS; use http://, tcp:, or exec:curl -fs URL");
    else
        buf_printf(place->error,
                   "\"%.80s\" is not a probe; write tcp:[HOST:]PORT, unix:PATH, "
                   "http://HOST:PORT/PATH or exec:COMMAND",
                   text);
    return false;
}

bool parse_probe(const char *value, const struct setting_place *place, struct probe *probe)
{
    char *unwrapped = unwrap_quotes(value);
    const char *command = after_prefix(unwrapped, "exec:");
    bool is_good = false;
    if (command) {
        /* Not expanded: reports show it, and a variable may hold a secret. */
        probe->text = arena_text(place->arena, unwrapped);
        probe->kind = PROBE_EXEC;
        probe->argv = parse_command(skip_blanks(command), place);
        is_good = probe->argv;
    } else {
        struct buf text = {0};
        is_good = expand_text(value, place->scope, &text, place->error) &&
                  parse_network_probe(buf_text(&text), place, probe);
        buf_free(&text);
    }
    free(unwrapped);
    if (!is_good)
        *probe = (struct probe){0};
    return is_good;
}

bool is_probe(const char *text)
{
    static const char *const schemes[] = {"tcp:", "unix:", "http:", "https:", "exec:", "/"};
    for (size_t i = 0; i < COUNT_OF(schemes); i++)
        if (after_prefix(text, schemes[i]))
            return true;
    return false;
}

char *unwrap_quotes(const char *value)
{
    size_t length = strlen(value);
    if ((*value == '"' || *value == '\'') && strchr(value + 1, *value) == value + length - 1)
        return xstrndup(value + 1, length - 2);
    return xstrdup(value);
}

const char *parse_pattern(const char *value, const struct setting_place *place)
{
    char *written = unwrap_quotes(skip_blanks(value));
    struct buf pattern = {0};
    const char *result = NULL;
    if (!*written)
        buf_puts(place->error, "log: needs a regular expression, as in log:listening on");
    else if (expression_translate(written, &pattern, place->error))
        result = arena_share_text(place->arena, buf_text(&pattern));
    buf_free(&pattern);
    free(written);
    return result;
}
