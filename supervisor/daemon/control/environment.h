/* What `coppicectl run` needs of a worker, from a running tree or from its file. */
#ifndef DAEMON_CONTROL_ENVIRONMENT_H
#define DAEMON_CONTROL_ENVIRONMENT_H

#include "daemon/control/request.h"
#include "spec/spec.h"

/* A request's result, which may be a failure. `socket` may be null. */
json_t *environment_describe(const struct spec *spec, const char *name, const char *socket);

verb_handler serve_environment;

#endif
