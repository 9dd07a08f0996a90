/* The verbs that describe the whole tree to other programs: graph and metrics. */
#include "client/metrics.h"
#include "coppicectl/exchange.h"
#include "wire/diagram.h"

static int run_graph(struct invocation *invocation)
{
    bool is_mermaid = invocation_option(invocation, "mermaid");
    if (is_mermaid && invocation->json)
        return complain(OUTCOME_USAGE, "give --mermaid or --json, not both");
    json_t *items = json_array(), *report = json_pack("{so}", "nodes", items);
    int outcome = invocation_ask(invocation, invocation_request(invocation, "graph", 0),
                                 (struct exchange){.on_item = gather_into_array, .context = items});
    struct buf text = {0};
    if (outcome == OUTCOME_DONE && invocation->json)
        print_json(report);
    else if (outcome == OUTCOME_DONE)
        diagram_draw(items, is_mermaid ? DIAGRAM_MERMAID : DIAGRAM_GRAPHVIZ, &text);
    fputs(buf_text(&text), stdout);
    buf_free(&text);
    json_decref(report);
    return outcome;
}

static int run_metrics(struct invocation *invocation)
{
    struct snapshot snapshot = {0};
    struct exchange exchange = {.on_item = snapshot_add, .context = &snapshot};
    int outcome = invocation_ask(invocation, invocation_request(invocation, "status", 0), exchange);
    if (outcome == OUTCOME_DONE || outcome == OUTCOME_DOWN)
        outcome = invocation_ask(invocation, invocation_request(invocation, "usage", 0), exchange);
    struct buf text = {0};
    if (outcome == OUTCOME_DONE)
        metrics_render(&snapshot, &text);
    fputs(buf_text(&text), stdout);
    buf_free(&text);
    snapshot_free(&snapshot);
    return outcome;
}

static const struct verb verbs[] = {
    {.name = "graph",
     .arguments = "[NAME...]",
     .max_arguments = ANY_NUMBER,
     .traits = VERB_ONLY_READS | VERB_REPORTS | VERB_IS_QUICK,
     .summary = "Draw groups, dependencies and links",
     .help = "Writes Graphviz, coloured by state: coppicectl graph | dot -Tsvg > tree.svg\n"
             "With NAMEs, it draws those and their direct neighbours.\n",
     .options = {{"mermaid", 0, NULL, "write a Mermaid flowchart instead"}},
     .run = run_graph},
    {.name = "metrics",
     .arguments = "[NAME...]",
     .max_arguments = ANY_NUMBER,
     .traits = VERB_ONLY_READS | VERB_IS_QUICK,
     .summary = "Print metrics in Prometheus's text format",
     .help = "States, restarts, CPU, memory, queues, messages and logs. Exits 0 even if\n"
             "workers are down.\n",
     .run = run_metrics},
};

VERB_AREA(15, "Inspecting", "docs/monitoring.md", verbs)
