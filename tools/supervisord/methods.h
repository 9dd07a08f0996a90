/*
 * supervisord's methods, over a tree's control socket. Every rule about names, states and faults is
 * behind this header. coppice-rpc, in server/, offers them by XML-RPC; supervisorctl calls them
 * there, or by itself where the file has no server.
 */
#ifndef SUPERVISORD_METHODS_H
#define SUPERVISORD_METHODS_H

#include "supervisord/faults.h"
#include "supervisord/version.h"
#include "wire/connect.h"

/*
 * Coppice's one addition, which `system.listMethods` does not list. It is getAllProcessInfo at a
 * fraction of the cost: one string, with GROUP, NAME, state code, pid and description on each line,
 * between tabs.
 */
#define STATUS_ROWS_METHOD "coppice.getStatusRows"

/* A running tree, as supervisord would see it. */
struct site;

/* Null, with the reason, if no tree answers, or it does not run a supervisord file. */
struct site *site_open(const struct wire_target *target, struct buf *error);
void site_close(struct site *site);

/* Calls a method such as "supervisor.startProcess", and waits. It borrows the array `params`. */
struct answer method_call(struct site *site, const char *name, json_t *params);

#endif
