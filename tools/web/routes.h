/* What each path serves. */
#ifndef WEB_ROUTES_H
#define WEB_ROUTES_H

#include "web/exchange.h"

typedef enum MHD_Result route_handler(const struct exchange *exchange);

/* page.c */
route_handler serve_page;
/* scrape.c */
route_handler serve_health, serve_metrics;
/* relay.c: the daemon's items as JSON Lines, and last its result. */
route_handler relay_status, relay_usage, relay_graph, relay_why, relay_logs, relay_history,
    relay_events;

#endif
