/* The control verbs that let people look at a tree: usage, graph and forecast. */
#ifndef DAEMON_VIEW_VIEW_H
#define DAEMON_VIEW_VIEW_H

#include "daemon/control/control.h"

struct view;

/* Call it before EVENT_BOOT. */
struct view *view_open(struct control *control);
/* After control_close() and before launcher_close(). */
void view_close(struct view *view);

#endif
