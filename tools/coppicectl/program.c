/* What makes coppicectl of the command line in client/. */
#include "coppicectl/exchange.h"

/* Any request about the name is refused with the one that was likely meant. */
static void refuse_name(struct invocation *invocation)
{
    client_close(&invocation->client);
    invocation_ask(invocation,
                   json_pack("{ss s[o]}", "verb", "routees", "names",
                             json_from_text(invocation->arguments[0])),
                   (struct exchange){0});
}

const struct program program = {
    .name = "coppicectl",
    .summary = "Inspects and controls a running Coppice tree.",
    .epilogue = "A NAME is a worker, a group, a pool, a glob or `all`.\n"
                "Exit codes: 0 done, 1 failed, 2 usage, 3 something is down, 4 no such name,\n"
                "5 no daemon. `coppicectl VERB --help` says more about a verb.\n",
    .manual = "docs/coppicectl.md",
    .options = {TREE_OPTIONS},
    .connect = invocation_connect,
    .refuse_name = refuse_name,
};
