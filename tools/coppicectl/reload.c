/* The verb reload, which supervisorctl calls update, and reread for a dry run. */

#include "client/output.h"
#include "coppicectl/exchange.h"

struct account {
    json_t *report; /* with --json; else null */
    size_t steps;
};

static void take_item(void *context, json_t *item)
{
    struct account *account = context;
    const char *name = reply_text(item, "name"), *reason = reply_text(item, "reason");
    if (item_is(item, "diagnostic")) {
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

static int reload(struct invocation *invocation, bool is_dry_run)
{
    json_t *request = invocation_request(invocation, "reload", 0);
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

static void print_reloaded(void *context, json_t *item)
{
    const struct invocation *invocation = context;
    const char *name = reply_text(item, "name");
    if (invocation->json)
        print_json(item);
    else
        print_plain(stdout, "%s: reloaded\n", *name ? name : "all");
}

static int reload_programs(struct invocation *invocation)
{
    if (invocation_option(invocation, "dry-run"))
        return complain(OUTCOME_USAGE, "--dry-run is for Coppice's own config; give it no NAME");
    struct exchange exchange = {.on_item = print_reloaded, .context = invocation};
    int outcome = invocation_exchange(
        invocation, invocation_request(invocation, "reload_program", 0), &exchange);
    if (invocation->json && outcome != OUTCOME_DONE && exchange.result)
        print_json(exchange.result);
    json_decref(exchange.result);
    return outcome;
}

static int run_update(struct invocation *invocation)
{
    return reload(invocation, invocation_option(invocation, "dry-run"));
}

static int run_reload(struct invocation *invocation)
{
    return invocation->argument_count ? reload_programs(invocation) : run_update(invocation);
}

static int run_reread(struct invocation *invocation)
{
    return reload(invocation, true);
}

#define DRY_RUN_OPTION                                             \
    {                                                              \
        "dry-run", 'n', NULL, "print the plan, and change nothing" \
    }

static const struct verb verbs[] = {
    {.name = "reload",
     .arguments = "[NAME...]",
     .max_arguments = ANY_NUMBER,
     .traits = VERB_WAITS | VERB_REPORTS,
     .summary = "Apply the config's changes, or have workers reload theirs",
     .help = "The whole config is checked first, and any error changes nothing. Then only what\n"
             "differs is added, removed, restarted, rolled or updated in place. What was\n"
             "stopped stays stopped. SIGHUP does the same.\n"
             "\n"
             "With names, it runs the reload_command or sends the reload_signal of those\n"
             "workers, one at a time. It exits 1 at the first that fails, with its output.\n",
     .options = {DRY_RUN_OPTION},
     .run = run_reload},
    {.name = "update",
     .arguments = "[NAME...]",
     .max_arguments = ANY_NUMBER,
     .traits = VERB_WAITS | VERB_REPORTS,
     .summary = "The same as reload, under supervisorctl's name for it",
     .help = "The whole config is applied. With names, it changes nothing and exits 1 if that\n"
             "would touch anything but those sections and their members.\n",
     .options = {DRY_RUN_OPTION},
     .run = run_update},
    {.name = "reread",
     .arguments = "",
     .traits = VERB_REPORTS,
     .summary = "Show what reload would change, as supervisorctl does",
     .help = "The same as `reload --dry-run`.\n",
     .run = run_reread},
};

VERB_AREA(21, "Controlling", "docs/coppicectl.md", verbs)
