/* The verbs that look once: status and pid. */
#include <inttypes.h>
#include <string.h>

#include "client/output.h"
#include "client/snapshot.h"
#include "coppicectl/exchange.h"

static void print_headline(const json_t *tree)
{
    const char *state = reply_text(tree, "state");
    print_styled(STYLE_BOLD, "%s: ", reply_text(tree, "name"));
    print_styled(style_of_state(state), "%s", state);
    printf(", %s\n", count_workers(tree).text);
}

static void print_orphans(const json_t *tree)
{
    const json_t *orphans = json_object_get(tree, "orphans");
    size_t listed = json_array_size(orphans);
    for (size_t i = 0; i < listed; i++) {
        const json_t *orphan = json_array_get(orphans, i);
        print_styled(STYLE_WARNING,
                     "%s (pid %" PRId64 ") is an orphan of no known worker, so no restart or stop "
                     "will end it\n",
                     reply_text(orphan, "name"), reply_number(orphan, "pid"));
    }
    int64_t more = reply_number(tree, "orphan_count") - (int64_t)listed;
    if (more > 0)
        print_styled(STYLE_WARNING, "and %" PRId64 " more\n", more);
}

struct table_report {
    json_t *tree;
    struct buf rows;
};

static void gather_rows(void *context, json_t *item)
{
    struct table_report *report = context;
    if (!report->tree)
        report->tree = json_incref(item);
    else
        buf_puts(&report->rows, reply_text(item, "text"));
}

static bool is_report(int outcome)
{
    return outcome == OUTCOME_DONE || outcome == OUTCOME_DOWN;
}

static int show_table(struct invocation *invocation, json_t *request)
{
    struct table_report report = {0};
    buf_puts(&report.rows, "NAME\tSTATE\tPID\tFOR\tRESTARTS\tNOTE\n");
    json_object_set_new(request, "rows", json_true());
    int outcome = invocation_ask(invocation, request,
                                 (struct exchange){.on_item = gather_rows, .context = &report});
    if (is_report(outcome)) {
        print_headline(report.tree);
        print_table(&report.rows);
        print_orphans(report.tree);
        const char *changed = reply_text(report.tree, "changed_file");
        if (*changed)
            print_styled(
                STYLE_WARNING,
                "%s has changed and differs from what runs; `coppicectl reload` applies it\n",
                changed);
    }
    json_decref(report.tree);
    buf_free(&report.rows);
    return outcome;
}

static void gather_item(void *report, json_t *item)
{
    const char *kind = reply_text(item, "kind");
    if (strcmp(kind, "tree") == 0) {
        json_object_update(report, item);
        json_object_del(report, "kind");
        return;
    }
    const char *list = strcmp(kind, "process") == 0  ? "processes"
                       : strcmp(kind, "router") == 0 ? "routers"
                                                     : "groups";
    json_array_append(json_object_get(report, list), item);
}

static int show_json(struct invocation *invocation, json_t *request)
{
    json_t *report = json_pack("{s[] s[] s[]}", "groups", "processes", "routers");
    int outcome = invocation_ask(invocation, request,
                                 (struct exchange){.on_item = gather_item, .context = report});
    if (is_report(outcome))
        print_json(report);
    json_decref(report);
    return outcome;
}

static int run_status(struct invocation *invocation)
{
    json_t *request = invocation_request(invocation, "status", 0);
    return invocation->json ? show_json(invocation, request) : show_table(invocation, request);
}

static void print_pid(void *context, json_t *item)
{
    const struct invocation *invocation = context;
    if (invocation->json)
        print_json(item);
    else if (reply_number(item, "pid"))
        printf("%" PRId64 "\n", reply_number(item, "pid"));
}

static int run_pid(struct invocation *invocation)
{
    return invocation_ask(invocation, invocation_request(invocation, "pid", 0),
                          (struct exchange){.on_item = print_pid, .context = invocation});
}

static const struct verb verbs[] = {
    {.name = "status",
     .aliases = {"ls", "ps", "list"},
     .arguments = "[NAME...]",
     .max_arguments = ANY_NUMBER,
     .traits = VERB_ONLY_READS | VERB_REPORTS | VERB_IS_QUICK,
     .summary = "Show the tree, or parts of it",
     .help = "Exits 3 if a worker that is shown is down, which means not as the config would\n"
             "have it. A last line says so if the config has changed since it was loaded.\n"
             "`ls`, `ps` and `list` mean the same.\n",
     .run = run_status},
    {.name = "pid",
     .arguments = "[NAME...]",
     .max_arguments = ANY_NUMBER,
     .traits = VERB_ONLY_READS | VERB_REPORTS | VERB_IS_QUICK,
     .summary = "Print the pids of workers, or of Coppice",
     .help = "One a line, for each worker that has a process. Exits 1 if a NAME has none; for\n"
             "a group, a pool or a pattern, one is enough. With no NAME, prints the pid of\n"
             "Coppice itself.\n",
     .run = run_pid},
};

VERB_AREA(10, "Inspecting", "docs/coppicectl.md", verbs)
