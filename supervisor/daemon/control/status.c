/* `status`: a summary, then an item for each node, or rows of the table, which cost far less. */
#include <inttypes.h>

#include "base/duration.h"
#include "base/text.h"
#include <unistd.h>

#include "core/reload.h"
#include "daemon/control/describe.h"
#include "daemon/control/listening.h"
#include "daemon/launch/launcher.h"
#include "spec/load.h"
#include "wire/addresses.h"
#include "wire/client.h"

enum { ROWS_SIZE = 8 << 10, ORPHANS_LISTED = 10 };

struct report {
    struct responder responder;
    struct listening_waiter waiter;
    size_t next; /* in the selection */
    size_t down;
};

static const char *tree_state(const struct tree *tree, size_t troubled)
{
    if (tree_is_stopping(tree))
        return "stopping";
    return troubled ? "degraded" : "healthy";
}

static void put_orphans(json_t *item, const struct launcher *launcher)
{
    process_list strays = {0};
    launcher_list_strays(launcher, &strays);
    json_t *orphans = json_array();
    for (size_t i = 0; i < strays.count && i < ORPHANS_LISTED; i++) {
        json_t *orphan = json_object();
        struct buf name = {0};
        text_plain(&name, strays.items[i].name, strlen(strays.items[i].name));
        put_pid(orphan, "pid", strays.items[i].pid);
        put_buf(orphan, "name", &name);
        json_array_append_new(orphans, orphan);
        buf_free(&name);
    }
    put_number(item, "orphan_count", strays.count);
    put_value(item, "orphans", orphans);
    VEC_FREE(&strays);
}

/* `supervisorctl update` applies a file group by group, and leaves the old one on record. */
static bool has_caught_up(const struct tree *tree)
{
    const struct spec *running = tree_spec(tree);
    if (!running->manifest)
        return false;
    struct diagnostics diagnostics = {0};
    reload_plan plan = {0};
    struct spec *spec = spec_reload(running, environ, &diagnostics);
    if (spec)
        reload_plan_make(tree, spec, &plan);
    bool is_same = spec && !plan.count;
    reload_plan_free(&plan);
    spec_release(spec);
    diagnostics_free(&diagnostics);
    return is_same;
}

static bool has_read(const struct spec *spec, const struct source_file *file)
{
    VEC_EACH (own, &spec->files)
        if (own->hash == file->hash && !strcmp(own->path, file->path))
            return true;
    return false;
}

/* One that has changed since it was loaded, or whose change was rolled back. Null if none. */
static const char *changed_file(const struct tree *tree)
{
    const struct spec *spec = tree_spec(tree), *earlier = tree_earlier_spec(tree);
    const char *changed = spec_changed_file(spec);
    if (changed && !has_caught_up(tree))
        return changed;
    if (!earlier)
        return NULL;
    VEC_EACH (file, &spec->files)
        if (!has_read(earlier, file))
            return file->path;
    return spec->given_path;
}

static json_t *summarise(struct report *report)
{
    const struct tree *tree = control_tree(report->responder.control);
    uint64_t now = daemon_now(report->responder.control->daemon);
    size_t workers = 0, flapping = 0;
    VEC_EACH (name, &report->responder.selection.names) {
        const struct node *node = tree_find(tree, *name);
        if (node && node->kind == NODE_WORKER) {
            workers++;
            report->down += node_is_down(node);
            flapping += node_is_flapping(node, now);
        }
    }
    const struct spec *spec = tree_spec(tree);
    json_t *item = new_item("tree");
    put_text(item, "name", spec->name);
    put_text(item, "state", tree_state(tree, report->down + flapping));
    put_number(item, "total", workers);
    put_number(item, "down", report->down);
    put_number(item, "flapping", flapping);
    put_number(item, "restarts", tree_root(tree)->restarts);
    put_pid(item, "pid", daemon_pid(report->responder.control->daemon));
    put_pid(item, "server_pid", getpid());
    put_text(item, "version", COPPICE_VERSION);
    put_text(item, "config", spec->given_path);
    put_text(item, "changed_file", changed_file(tree));
    put_orphans(item, report->responder.control->launcher);
    return item;
}

/* Null if a reload has removed it. */
static json_t *describe_router(struct control *control, const char *name)
{
    const struct section *router = spec_find(tree_spec(control_tree(control)), name);
    if (!router || router->kind != SECTION_ROUTER)
        return NULL;
    json_t *item = new_item("router");
    put_text(item, "name", name);
    describe_routing(control->messaging, router, item);
    return item;
}

static void finish_if_through(struct report *report)
{
    if (report->next == report->responder.selection.names.count)
        request_finish(report->responder.request,
                       json_pack("{si}", "code", report->down ? OUTCOME_DOWN : OUTCOME_DONE));
}

static void produce_item(void *state)
{
    struct report *report = state;
    struct control *control = report->responder.control;
    const char *name = report->responder.selection.names.items[report->next++];
    const struct node *node = tree_find(control_tree(control), name);
    json_t *item = node ? NULL : describe_router(control, name);
    if (node && node->parent) {
        describe_node(control, node, item = json_object());
        json_t *addresses = listening_of(control->listening, node);
        if (addresses)
            put_value(item, "listening", addresses);
    }
    if (item)
        request_send(report->responder.request, item);
    finish_if_through(report);
}

static void draw_branch(const struct selection *shown, const struct node *node, bool is_own,
                        struct buf *row)
{
    const struct node *parent = node->parent;
    if (!parent || !selection_has(shown, parent->name))
        return;
    draw_branch(shown, parent, false, row);
    if (parent->members.items[parent->members.count - 1] == node)
        buf_puts(row, is_own ? "└─ " : "   ");
    else
        buf_puts(row, is_own ? "├─ " : "│  ");
}

static void add_node_row(struct report *report, const struct node *node, uint64_t now,
                         struct buf *note, struct buf *rows)
{
    draw_branch(&report->responder.selection, node, true, rows);
    buf_printf(rows, "%s\t%s\t", node->name, state_name(node->state));
    int pid = node->kind == NODE_WORKER ? node_launch(node).pid : 0;
    if (pid)
        buf_printf(rows, "%d", pid);
    else
        buf_putc(rows, '-');
    buf_printf(rows, "\t%s\t%" PRIu64 "\t", duration_rough(now - node->state_since).text,
               node->restarts);
    describe_note(report->responder.control, node, now, note);
    text_plain(rows, note->data, note->length);
    json_t *addresses = listening_of(report->responder.control->listening, node);
    if (addresses)
        buf_puts(rows, note->length ? "; " : "");
    addresses_tell(addresses, rows);
    json_decref(addresses);
    buf_clear(note);
    buf_putc(rows, '\n');
}

static void add_router_row(struct control *control, const char *name, struct buf *rows)
{
    json_t *item = describe_router(control, name);
    if (!item)
        return;
    const char *note = reply_text(item, "note");
    buf_printf(rows, "%s\t%s\t-\t-\t-\t", name, reply_text(item, "state"));
    text_plain(rows, note, strlen(note));
    buf_putc(rows, '\n');
    json_decref(item);
}

static void produce_rows(void *state)
{
    struct report *report = state;
    struct control *control = report->responder.control;
    const struct selection *selection = &report->responder.selection;
    uint64_t now = daemon_now(control->daemon);
    struct buf rows = {0}, note = {0};
    while (report->next < selection->names.count && rows.length < ROWS_SIZE) {
        const char *name = selection->names.items[report->next++];
        const struct node *node = tree_find(control_tree(control), name);
        if (!node)
            add_router_row(control, name, &rows);
        else if (node->parent)
            add_node_row(report, node, now, &note, &rows);
    }
    json_t *item = new_item("rows");
    put_buf(item, "text", &rows);
    buf_free(&rows);
    buf_free(&note);
    request_send(report->responder.request, item);
    finish_if_through(report);
}

static void begin_report(struct listening_waiter *waiter)
{
    struct report *report = CONTAINER_OF(waiter, struct report, waiter);
    struct request *request = report->responder.request;
    request_send(request, summarise(report));
    request_stream(request, request_flag(request, "rows") ? produce_rows : produce_item);
}

static void stop_waiting(struct responder *responder)
{
    list_remove(&CONTAINER_OF(responder, struct report, responder)->waiter.entry);
}

void serve_status(void *context, struct request *request)
{
    struct report *report =
        responder_names(context, request, sizeof *report, SELECT_NODES_AND_ROUTERS);
    if (!report)
        return;
    selection_expand(&report->responder.selection, control_tree(context), SELECT_ALL_BELOW);
    report->waiter.on_known = begin_report;
    report->responder.on_release = stop_waiting;
    listening_look(report->responder.control->listening, &report->waiter);
}
