#include "supervisord/server/admission.h"

#include <arpa/inet.h>
#include <limits.h>
#include <sha1.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/host_port.h"
#include "base/text.h"

#define HASHED "{SHA}"

static const char *header(struct MHD_Connection *connection, const char *name)
{
    return MHD_lookup_connection_value(connection, MHD_HEADER_KIND, name);
}

/* No page is served here, so every page is another site's. An address that was typed is fine. */
static bool is_from_a_page(struct MHD_Connection *connection)
{
    const char *site = header(connection, "Sec-Fetch-Site");
    return header(connection, "Origin") || (site && strcmp(site, "none") != 0);
}

static bool is_own_host(const struct record *server, const char *text)
{
    struct host_port parsed;
    if (host_port_parse(text, "80", &parsed) != HOST_PORT_GOOD)
        return false;
    char *name = host_port_name(&parsed), *bound = record_text(server, "host"),
         own[HOST_NAME_MAX + 1] = "";
    struct in6_addr number;
    gethostname(own, sizeof own - 1);
    bool is_own = inet_pton(AF_INET, name, &number) || inet_pton(AF_INET6, name, &number) ||
                  !strcasecmp(name, "localhost") || !strcasecmp(name, own) ||
                  !strcasecmp(name, bound);
    free(name);
    free(bound);
    return is_own;
}

/*
 * A site can point a name of its own at this machine, and its page then counts as ours. Programs
 * reach an address on a network by any name, so there only browsers are held to the known ones.
 */
static bool may_be_rebound(const struct record *server, struct MHD_Connection *connection)
{
    const char *host = header(connection, "Host"), *agent = header(connection, "User-Agent");
    return host && record_bytes(server, "host").data && !is_own_host(server, host) &&
           (record_number(server, "is_local") || (agent && strstr(agent, "Mozilla/")));
}

/* By their digests, so that it takes as long however much of `given` is right. */
static bool matches(const char *given, const char *expected, bool is_digest)
{
    char one[SHA1_DIGEST_STRING_LENGTH] = "", other[SHA1_DIGEST_STRING_LENGTH] = "";
    SHA1Data((const uint8_t *)given, strlen(given), one);
    if (!is_digest)
        SHA1Data((const uint8_t *)expected, strlen(expected), other);
    else if (strlen(expected) < sizeof other)
        memcpy(other, expected, strlen(expected) + 1);
    volatile int difference = 0;
    for (size_t i = 0; i < sizeof one; i++)
        difference |= one[i] ^ other[i];
    return !difference;
}

static bool has_password(const struct record *server, struct MHD_Connection *connection)
{
    char *password = NULL, *user = MHD_basic_auth_get_username_password(connection, &password);
    char *right_user = record_text(server, "username"),
         *right_password = record_text(server, "password");
    bool is_digest = text_starts_with(right_password, HASHED);
    bool is_user = user && matches(user, right_user, false);
    bool is_password =
        password && matches(password, right_password + (is_digest ? strlen(HASHED) : 0), is_digest);
    MHD_free(user);
    MHD_free(password);
    free(right_user);
    free(right_password);
    return is_user && is_password;
}

unsigned admit(const struct record *server, struct MHD_Connection *connection, const char **reason)
{
    *reason = "other sites' pages may not use this server";
    if (is_from_a_page(connection))
        return MHD_HTTP_FORBIDDEN;
    if (record_bytes(server, "password").data) {
        *reason = "send the username and password of this server's section";
        return has_password(server, connection) ? MHD_HTTP_OK : MHD_HTTP_UNAUTHORIZED;
    }
    *reason = "that Host is unknown here; use the address or localhost, or set a password";
    return may_be_rebound(server, connection) ? MHD_HTTP_FORBIDDEN : MHD_HTTP_OK;
}
