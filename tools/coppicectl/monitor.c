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

/* On a connection each, so that the daemon's thread measures while the nodes are described. */
static int ask_side_by_side(struct invocation *invocation, struct exchange exchange)
{
    struct invocation second = *invocation;
    int outcome = invocation_connect(invocation);
    if (outcome != OUTCOME_DONE)
        return outcome;
    client_send(&invocation->client, invocation_request(invocation, "usage", 0));
    /* Quietly, since whatever there is to say of the choice of tree has been said. */
    second.client.fd = wire_connect(&second.target, &second.client.error);
    outcome = invocation_ask(&second, invocation_request(invocation, "status", 0), exchange);
    client_close(&second.client);
    if (outcome == OUTCOME_DONE || outcome == OUTCOME_DOWN)
        outcome = invocation_hear(invocation, &exchange);
    json_decref(exchange.result);
    return outcome;
}

static int run_metrics(struct invocation *invocation)
{
    struct scrape *scrape = metrics_begin();
    int outcome =
        ask_side_by_side(invocation, (struct exchange){.on_item = metrics_add, .context = scrape});
    struct buf text = {0};
    metrics_end(scrape, outcome == OUTCOME_DONE ? &text : NULL);
    fputs(buf_text(&text), stdout);
    buf_free(&text);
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
