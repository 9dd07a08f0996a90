/* The state of a request that outlasts its handler. */
#include "daemon/control/verbs.h"

static void release_responder(void *state)
{
    struct responder *responder = state;
    list_remove(&responder->entry);
    if (responder->on_release)
        responder->on_release(responder);
    selection_free(&responder->selection);
    free(responder);
}

void *responder_begin(struct control *control, struct request *request, size_t size)
{
    struct responder *responder = xcalloc(1, size);
    responder->control = control;
    responder->request = request;
    list_append(&control->responders, &responder->entry);
    request_hold(request, release_responder, responder);
    return responder;
}

void *responder_names(struct control *control, struct request *request, size_t size,
                      enum select_scope scope)
{
    struct selection selection = {0};
    if (!select_names(request, control_tree(control), scope, &selection))
        return NULL;
    struct responder *responder = responder_begin(control, request, size);
    responder->selection = selection;
    return responder;
}
