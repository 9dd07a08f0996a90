/* The HTTP servers that the file asks for: XML-RPC, and the URLs that follow logs. */
#ifndef SUPERVISORD_SERVER_HTTP_H
#define SUPERVISORD_SERVER_HTTP_H

#include "supervisord/server/polling.h"
#include "supervisord/site.h"

struct servers;

/* There are none until the next call. */
NEVER_NULL struct servers *servers_open(struct site *site);
/* Opens what the site's config adds, and closes what it drops. False, with the reason, if one
 * cannot listen. */
bool servers_follow_config(struct servers *servers, struct buf *error);
void servers_close(struct servers *servers);

void servers_prepare(const struct servers *servers, struct polling *polling);
void servers_advance(struct servers *servers);

#endif
