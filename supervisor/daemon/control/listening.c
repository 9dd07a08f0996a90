#include "daemon/control/listening.h"

#include "base/table.h"
#include "base/text.h"
#include "daemon/json.h"
#include "daemon/launch/ports.h"
#include "daemon/task.h"
#include "os/listeners.h"

struct known {
    struct tcp_listener socket;
    uint64_t launch;    /* 0 if it is no worker's */
    struct known *next; /* of the same launch */
};

/* The machine's listeners at one moment. */
struct view {
    struct known *items;
    size_t count;
    struct table by_inode, by_launch;
};

struct listening {
    struct launcher *launcher;
    struct view view;
    struct list waiting, served;
    struct task *task;
    /* The task's, while it runs. */
    struct view coming;
    struct table unclaimed; /* by inode */
    launch_numbers launches;
    pid_list mains;
};

static void free_view(struct view *view)
{
    free(view->items);
    table_free(&view->by_inode);
    table_free(&view->by_launch);
    *view = (struct view){0};
}

static void claim_sockets(void *context, size_t index, const process_list *family)
{
    struct listening *listening = context;
    inode_list inodes = {0};
    VEC_EACH (process, family)
        if (listening->unclaimed.count)
            proc_list_sockets(process->pid, &inodes);
    VEC_EACH (inode, &inodes) {
        struct known *known = table_remove(&listening->unclaimed, inode, sizeof *inode);
        if (known)
            known->launch = listening->launches.items[index];
    }
    VEC_FREE(&inodes);
}

static void search(void *context)
{
    struct listening *listening = context;
    launcher_list_processes(listening->launcher, &listening->mains, claim_sockets, listening);
}

static void take_view(struct listening *listening)
{
    tcp_listeners sockets = {0};
    listeners_list(&sockets);
    struct view *coming = &listening->coming;
    coming->items = xcalloc(sockets.count + 1, sizeof *coming->items);
    VEC_EACH (socket, &sockets) {
        const struct known *old =
            table_get(&listening->view.by_inode, &socket->inode, sizeof socket->inode);
        if (table_get(&coming->by_inode, &socket->inode, sizeof socket->inode))
            continue;
        struct known *known = &coming->items[coming->count++];
        *known = (struct known){*socket, .launch = old ? old->launch : 0};
        table_put(&coming->by_inode, &known->socket.inode, sizeof socket->inode, known);
        if (!old)
            table_put(&listening->unclaimed, &known->socket.inode, sizeof socket->inode, known);
    }
    VEC_FREE(&sockets);
}

static void adopt_view(struct listening *listening)
{
    struct view *view = &listening->view;
    free_view(view);
    *view = listening->coming;
    listening->coming = (struct view){0};
    for (size_t i = view->count; i--;) {
        struct known *known = &view->items[i];
        if (!known->launch)
            continue;
        known->next = table_remove(&view->by_launch, &known->launch, sizeof known->launch);
        table_put(&view->by_launch, &known->launch, sizeof known->launch, known);
    }
    table_free(&listening->unclaimed);
    listening->unclaimed = (struct table){0};
    VEC_FREE(&listening->launches);
    VEC_FREE(&listening->mains);
}

static void answer(struct listening *listening)
{
    adopt_view(listening);
    while (!list_is_empty(&listening->served)) {
        struct listening_waiter *waiter =
            CONTAINER_OF(listening->served.next, struct listening_waiter, entry);
        list_remove(&waiter->entry);
        waiter->on_known(waiter);
    }
}

static void look(struct listening *listening)
{
    LIST_EACH (entry, &listening->waiting) {
        list_remove(entry);
        list_append(&listening->served, entry);
    }
    take_view(listening);
    if (listening->unclaimed.count) {
        launcher_list_launches(listening->launcher, &listening->launches, &listening->mains);
        task_start(listening->task);
    } else {
        answer(listening);
    }
}

static void on_searched(void *context)
{
    struct listening *listening = context;
    answer(listening);
    if (!list_is_empty(&listening->waiting) && !task_is_running(listening->task))
        look(listening);
}

void listening_look(struct listening *listening, struct listening_waiter *waiter)
{
    list_append(&listening->waiting, &waiter->entry);
    if (!task_is_running(listening->task))
        look(listening);
}

static void add_address(json_t **addresses, const char *text)
{
    if (!*addresses)
        *addresses = json_array();
    const char *last =
        json_string_value(json_array_get(*addresses, json_array_size(*addresses) - 1));
    text += text_starts_with(text, "tcp:") ? strlen("tcp:") : 0;
    if (!last || strcmp(last, text) != 0)
        json_array_append_new(*addresses, json_from_text(text));
}

static bool is_given(const struct listening *listening, const struct node *node,
                     const struct known *known)
{
    VEC_EACH (address, &node->section->listen)
        if (address->port == known->socket.port)
            return true;
    return ports_private(listening->launcher, known->launch) == known->socket.port;
}

json_t *listening_of(const struct listening *listening, const struct node *node)
{
    const struct section *section = node->section;
    json_t *addresses = NULL;
    /* What Coppice listens on for it is shown once, on the worker or the pool. */
    if (!node->instance && !section->behind && node_is_wanted(node)) {
        if (section->port.kind)
            add_address(&addresses, section->port.text);
        VEC_EACH (address, &section->listen)
            add_address(&addresses, address->text);
    }
    uint64_t launch = section->behind ? 0 : node_launch(node).number;
    const struct known *known = table_get(&listening->view.by_launch, &launch, sizeof launch);
    for (; known; known = known->next)
        if (!is_given(listening, node, known))
            add_address(&addresses, known->socket.text);
    return addresses;
}

struct listening *listening_open(struct daemon *daemon, struct launcher *launcher, bool is_first)
{
    struct listening *listening = xcalloc(1, sizeof *listening);
    listening->launcher = launcher;
    list_init(&listening->waiting);
    list_init(&listening->served);
    listening->task = task_new(daemon_loop(daemon), search, on_searched, listening);
    /* What listens already is no worker's, which spares the first request a search for it. */
    if (is_first) {
        take_view(listening);
        adopt_view(listening);
    }
    return listening;
}

void listening_close(struct listening *listening)
{
    task_free(listening->task);
    adopt_view(listening);
    free_view(&listening->view);
    free(listening);
}
