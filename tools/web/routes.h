/* What each path serves. */
#ifndef WEB_ROUTES_H
#define WEB_ROUTES_H

#include "web/exchange.h"

#define API "/api/"

typedef enum MHD_Result route_handler(const struct exchange *exchange);

/* page.c */
route_handler serve_page;
/* scrape.c */
route_handler serve_health, serve_metrics;
/* relay.c: for API followed by a verb, the daemon's items as JSON Lines, and last its result. */
route_handler serve_verb;

#endif
