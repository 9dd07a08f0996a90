/* `why --if-dies`: what a worker's death would take down, and how it would all return. */
#ifndef COPPICECTL_FORECAST_H
#define COPPICECTL_FORECAST_H

#include "coppicectl/exchange.h"

int run_forecast(struct invocation *invocation);

#endif
