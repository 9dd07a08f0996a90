#include "nats/dial.h"

#include <errno.h>

#include "base/quantity.h"
#include "base/vec.h"
#include "nats/secret.h"

#define HOST_CHARACTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789.-_"
#define IPV6_CHARACTERS "0123456789abcdefABCDEF:."

const char *dial_last_error(natsStatus status)
{
    natsStatus last = NATS_OK;
    const char *text = nats_GetLastError(&last), *after = text ? strstr(text, "): ") : NULL;
    return after && last == status ? after + strlen("): ") : natsStatus_GetText(status);
}

static const char *setting(const struct invocation *invocation, const char *option,
                           const char *variable)
{
    const char *value = option ? invocation_option(invocation, option) : NULL;
    value = value ? value : getenv(variable);
    return value && *value ? value : NULL;
}

/* libnats pastes credentials into JSON as they are, so a quote in one would break the login. */
static char *quoted_for_json(const char *text)
{
    struct buf quoted = {0};
    for (; *text; text++) {
        if (*text == '"' || *text == '\\' || (unsigned char)*text < ' ')
            buf_printf(&quoted, "\\u%04x", (unsigned)*text);
        else
            buf_putc(&quoted, *text);
    }
    return buf_take(&quoted);
}

static size_t scheme_length(const char *url)
{
    static const char *const schemes[] = {"nats://", "tls://"};
    for (size_t i = 0; i < COUNT_OF(schemes); i++) {
        if (strncasecmp(url, schemes[i], strlen(schemes[i])) == 0)
            return strlen(schemes[i]);
    }
    return 0;
}

/* A comma that may be part of a password parts nothing. */
static size_t url_length(const char *urls)
{
    for (const char *comma = urls; (comma = strchr(comma, ',')); comma++) {
        if (!strchr(comma, '@') || scheme_length(comma + 1 + strspn(comma + 1, " ")))
            return (size_t)(comma - urls);
    }
    return strlen(urls);
}

/* Where HOST[:PORT] starts, or null. libnats would take an empty host for localhost. */
static const char *find_address(char *url)
{
    char *end = strchr(url, '\0');
    while (end > url && strchr("/ \r\n", end[-1]))
        *--end = '\0';
    if (!scheme_length(url) && strstr(url, "://"))
        return NULL;
    const char *at = strrchr(url, '@'), *host = at ? at + 1 : url + scheme_length(url);
    const char *rest = host + strspn(host, HOST_CHARACTERS);
    if (*host == '[' && host[1 + strspn(host + 1, IPV6_CHARACTERS)] == ']')
        rest = strchr(host, ']') + 1;
    uint64_t port = 0;
    bool has_port = *rest == ':' && parse_count(rest + 1, &port) && port > 0 && port <= UINT16_MAX;
    return rest > host && (!*rest || has_port) ? host : NULL;
}

static int set_servers(const char *urls, natsOptions *options, struct buf *where)
{
    VEC(char *) servers = {0};
    bool is_valid = true;
    for (urls += strspn(urls, ", "); is_valid && *urls; urls += strspn(urls, ", ")) {
        char *url = xstrndup(urls, url_length(urls));
        urls += strlen(url);
        const char *address = find_address(url);
        is_valid = address != NULL;
        if (address)
            buf_printf(where, "%s%s", where->length ? "," : "", address);
        /* libnats takes no notice of the scheme, and would log in unencrypted. */
        if (strncasecmp(url, "tls://", strlen("tls://")) == 0)
            natsOptions_SetSecure(options, true);
        VEC_PUSH(&servers, quoted_for_json(url));
        free(url);
    }
    is_valid = is_valid && servers.count > 0 &&
               natsOptions_SetServers(options, (const char **)servers.items, (int)servers.count) ==
                   NATS_OK;
    VEC_FREE_ALL(&servers);
    return is_valid ? OUTCOME_DONE
                    : complain(OUTCOME_USAGE, "a URL is nats://[USER:PASSWORD@]HOST[:PORT], or the "
                                              "same with tls://; join several with commas");
}

/* The first line of the option's file, or else the variable. `*secret` is null with neither. */
static int read_secret(const struct invocation *invocation, const char *option,
                       const char *variable, char **secret)
{
    const char *path = invocation_option(invocation, option);
    if (!path) {
        const char *value = setting(invocation, NULL, variable);
        *secret = value ? quoted_for_json(value) : NULL;
        return OUTCOME_DONE;
    }
    char *line = secret_line(path);
    if (!line)
        return complain(OUTCOME_USAGE, "cannot read --%s: %s", option, strerror(errno));
    *secret = quoted_for_json(line);
    free(line);
    return **secret ? OUTCOME_DONE
                    : complain(OUTCOME_USAGE, "the first line of --%s is empty", option);
}

static int set_login(const struct invocation *invocation, natsOptions *options)
{
    const char *user = setting(invocation, "user", "NATS_USER");
    const char *creds = setting(invocation, "creds", "NATS_CREDS");
    char *password = NULL, *token = NULL, *name = user ? quoted_for_json(user) : NULL;
    int outcome = read_secret(invocation, "password-file", "NATS_PASSWORD", &password);
    if (outcome == OUTCOME_DONE)
        outcome = read_secret(invocation, "token-file", "NATS_TOKEN", &token);
    if (outcome == OUTCOME_DONE && password && !user)
        outcome = complain(OUTCOME_USAGE, "a password needs --user or $NATS_USER");
    if (outcome == OUTCOME_DONE && creds)
        outcome = secret_use_creds(creds, options);
    if (name)
        natsOptions_SetUserInfo(options, name, password);
    if (token)
        natsOptions_SetToken(options, token);
    free(name);
    free(password);
    free(token);
    return outcome;
}

static int set_tls(const struct invocation *invocation, natsOptions *options)
{
    const char *authority = setting(invocation, "tls-ca", "NATS_CA");
    const char *certificate = setting(invocation, "tls-cert", "NATS_CERT");
    const char *key = setting(invocation, "tls-key", "NATS_KEY");
    if (!certificate != !key)
        return complain(OUTCOME_USAGE, "--tls-cert and --tls-key go together");
    if (authority || certificate)
        natsOptions_SetSecure(options, true);
    /* libnats's own words would repeat the setting, which may be a key that was pasted in. */
    if (authority && natsOptions_LoadCATrustedCertificates(options, authority) != NATS_OK)
        return complain(OUTCOME_USAGE, "--tls-ca or $NATS_CA must name a readable PEM file");
    if (certificate && natsOptions_LoadCertificatesChain(options, certificate, key) != NATS_OK)
        return complain(OUTCOME_USAGE, "--tls-cert and --tls-key must name readable PEM files "
                                       "that belong together");
    return OUTCOME_DONE;
}

int dial_prepare(const struct invocation *invocation, natsOptions *options, struct buf *where)
{
    const char *urls = setting(invocation, "url", "NATS_URL");
    if (!urls)
        return complain(OUTCOME_USAGE, "name the server with --url nats://HOST:PORT or $NATS_URL");
    int outcome = set_servers(urls, options, where);
    /* Any user can read a command line. */
    if (invocation_option(invocation, "url") && strchr(urls, '@'))
        memset((char *)urls, '*', (size_t)(strrchr(urls, '@') - urls));
    if (outcome == OUTCOME_DONE)
        outcome = set_login(invocation, options);
    return outcome == OUTCOME_DONE ? set_tls(invocation, options) : outcome;
}
