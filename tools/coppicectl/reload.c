/* The verb reload, which supervisorctl calls update. */
#include <string.h>

#include "cli/output.h"
#include "coppicectl/exchange.h"

struct account {
    json_t *report; /* with --json; else null */
    size_t steps;
};

static void take_item(void *context, json_t *item)
{
    struct account *account = context;
    const char *name = reply_text(item, "name"), *reason = reply_text(item, "reason");
    if (strcmp(reply_text(item, "kind"), "diagnostic") == 0) {
        print_plain(stderr, "%s\n", reply_text(item, "text"));
        json_array_append(json_object_get(account->report, "diagnostics"),
                          json_object_get(item, "text"));
        return;
    }
    account->steps++;
    json_object_del(item, "kind");
    if (account->report)
        json_array_append(json_object_get(account->report, "steps"), item);
    else
        print_plain(stdout, *reason ? "%-8s%s (%s)\n" : "%-8s%s%s\n", reply_text(item, "action"),
                    *name ? name : "[supervisor]", reason);
}

static int run_reload(struct invocation *invocation)
{
    bool is_dry_run = invocation_option(invocation, "dry-run");
    if (invocation->argument_count && strcmp(invocation->arguments[0], "all") != 0)
        return complain(OUTCOME_USAGE, "a reload applies the whole file, so it takes no name; "
                                       "--dry-run shows what it would touch");
    json_t *request = invocation_request(invocation, "reload", invocation->argument_count);
    json_object_set_new(request, "dry_run", json_boolean(is_dry_run));
    struct account account = {
        .report = invocation->json ? json_pack("{s[] s[]}", "steps", "diagnostics") : NULL};
    struct exchange exchange = {.on_item = take_item, .context = &account};
    int outcome = invocation_exchange(invocation, request, &exchange);
    if (account.report && exchange.result) {
        json_object_update(account.report, exchange.result);
        print_json(account.report);
    } else if (outcome == OUTCOME_DONE && !account.steps) {
        puts("no changes");
    } else if (outcome == OUTCOME_DONE && !is_dry_run && !invocation->no_wait) {
        puts("reloaded");
    }
    json_decref(account.report);
    json_decref(exchange.result);
    return outcome;
}

#define DRY_RUN_OPTION                                             \
    {                                                              \
        "dry-run", 'n', NULL, "print the plan, and change nothing" \
    }

static const struct verb verbs[] = {
    {.name = "reload",
     .arguments = "",
     .traits = VERB_WAITS | VERB_REPORTS,
     .summary = "Read the config again and apply the difference",
     .help = "The whole config is checked first, and any error changes nothing. Then only what\n"
             "differs is added, removed, restarted, rolled or updated in place. What was\n"
             "stopped stays stopped. SIGHUP does the same.\n",
     .options = {DRY_RUN_OPTION},
     .run = run_reload},
    {.name = "update",
     .arguments = "[all]",
     .max_arguments = 1,
     .traits = VERB_WAITS | VERB_REPORTS,
     .summary = "The same as reload, under supervisorctl's name for it",
     .help = "`update --dry-run` does the job of supervisorctl's reread.\n",
     .options = {DRY_RUN_OPTION},
     .run = run_reload},
};

VERB_AREA(21, "Controlling", "docs/coppicectl.md", verbs)
