/* Defaults that follow from other keys, and keys of one section that do not go together. */
#include "spec/builder.h"
#include "spec/function.h"
#include "spec/timezone.h"

static const char ways_to_talk[] =
    "    function = FILE:NAME  a Python or JavaScript function, from message to reply\n"
    "    protocol = json       reads {\"id\",\"body\"} lines, and prints each id with a body\n"
    "    protocol = lines      a true filter: prints one line for each line, and nothing else\n"
    "    protocol = tagged     reads an id, a tab and a message; prints the id, a tab and a reply\n"
    "    protocol = library    is built on libcoppice\n";

struct rules {
    struct builder *builder;
    const struct draft *draft;
    struct section *section;
};

static bool is_given(const struct rules *rules, const char *key)
{
    return raw_find(rules->draft->raw, key);
}

static void refuse(const struct rules *rules, const char *key, const char *reason)
{
    report_error(rules->builder->diagnostics, draft_origin(rules->draft, key), "%s: %s", key,
                 reason);
}

/* It has then been reported as an unknown key. */
static bool has_misspelt_command(const struct rules *rules)
{
    if (rules->draft->raw->entries.count > MAX_KEYS)
        return false;
    VEC_EACH (entry, &rules->draft->raw->entries) {
        const struct key *key = key_guess(entry->key, section_bit(rules->section));
        if (key && (key->type == VALUE_COMMAND || key->type == VALUE_SHELL ||
                    !strcmp(key->name, "function")))
            return true;
    }
    return false;
}

static void settle_function(const struct rules *rules)
{
    struct section *section = rules->section;
    const char *function = section->messages->function;
    if (function && !function_language(function))
        report_error(rules->builder->diagnostics, draft_origin(rules->draft, "function"),
                     "function: \"%.200s\" is not FILE:NAME, such as thumbs.py:make; the file's "
                     "name must end in .py, .js, .mjs or .cjs",
                     function);
    if (is_given(rules, "shell"))
        refuse(rules, "shell", "`function` says what runs; name its interpreter with `command`");
    if (is_given(rules, "protocol"))
        refuse(rules, "protocol", "`function` already says how it talks; remove this line");
    if (is_given(rules, "ready") && section->worker.ready != READY_NOTIFY)
        refuse(rules, "ready", "a `function` is ready once its file has loaded; remove this line");
    section->protocol = PROTOCOL_LIBRARY;
    section->worker.ready = READY_NOTIFY;
}

static bool uses_libcoppice(const struct section *section)
{
    return section->protocol == PROTOCOL_LIBRARY && !section->messages->function;
}

static void check_command(const struct rules *rules)
{
    bool has_command = is_given(rules, "command"), has_shell = is_given(rules, "shell");
    if (has_command && has_shell)
        refuse(rules, "shell", "`command` is set too; keep one of the two");
    else if (!has_command && !has_shell && !has_misspelt_command(rules))
        report_error(rules->builder->diagnostics, rules->section->origin,
                     "%s has nothing to run; add `command = ...` or `shell = ...`",
                     draft_header(rules->builder, rules->draft));
}

/* The key that gives it turns to run, or null. */
static const char *timing_key(const struct section *section)
{
    return section->schedule ? "schedule" : section->every_ms ? "every" : NULL;
}

static void refuse_for_timing(const struct rules *rules, const char *key, const char *reason)
{
    report_error(rules->builder->diagnostics, draft_origin(rules->draft, key), "%s: `%s` %s", key,
                 timing_key(rules->section), reason);
}

static void settle_timing(const struct rules *rules)
{
    struct section *section = rules->section;
    if (is_given(rules, "ready") && section->worker.ready != READY_EXIT)
        refuse_for_timing(rules, "ready",
                          "runs a one-shot, which is ready at its exit; remove `ready`");
    section->worker.ready = READY_EXIT;
    if (section->schedule && section->every_ms)
        refuse_for_timing(rules, "every", "already says when it runs; keep one of the two");
    if (section->watch.watched.count)
        refuse_for_timing(rules, "watch", "already says when it runs; keep one of the two");
    if (section->on_demand)
        refuse_for_timing(rules, "on_demand", "already says when it runs; keep one of the two");

    struct buf error = {0};
    if (section->schedule && !section->zone && !raw_find_above(rules->draft->raw, "timezone") &&
        !(section->zone = timezone_find(section->spec, NULL, &error)))
        refuse(rules, "schedule", buf_text(&error));
    buf_free(&error);
}

static void settle_lifetime(const struct rules *rules)
{
    struct section *section = rules->section;
    struct worker_rules *worker = &section->worker;
    if (timing_key(section))
        settle_timing(rules);

    bool is_one_shot = worker->ready == READY_EXIT;
    worker->errand_timeout_ms = worker->ready_timeout_ms;
    if (!is_one_shot && worker->run_timeout_ms != UNLIMITED)
        refuse(rules, "run_timeout",
               "only a one-shot has one; add `ready = exit`, `every` or `schedule`");
    if (is_one_shot && !is_given(rules, "ready_timeout"))
        worker->ready_timeout_ms = UNLIMITED;
    if (worker->ready == READY_DELAY && worker->ready_delay_ms >= worker->ready_timeout_ms) {
        if (is_given(rules, "ready_timeout"))
            refuse(rules, "ready_timeout", "it ends before the delay of `ready` does; raise it");
        worker->ready_timeout_ms = UNLIMITED;
    }

    const struct entry *restart = raw_find(rules->draft->raw, "restart");
    if (!restart && section->schedule)
        section->restart = RESTART_TEMPORARY;
    else if (!restart && worker->critical != CRITICAL_NEVER)
        section->restart = is_given(rules, "max_restarts") ? RESTART_TRANSIENT : RESTART_TEMPORARY;
    else if (!restart && is_one_shot)
        section->restart = RESTART_TRANSIENT;
    else if (is_one_shot && section->restart == RESTART_PERMANENT)
        refuse(rules, "restart",
               "a one-shot (`ready = exit`, `every` or `schedule`) cannot be permanent; use "
               "transient or temporary");
}

static void check_main_process(const struct rules *rules)
{
    const struct section *section = rules->section;
    if (is_given(rules, "reload_command") && is_given(rules, "reload_signal"))
        refuse(rules, "reload_signal", "`reload_command` is set too; keep one of the two");
    if (is_given(rules, "pid_file") && section->worker.ready == READY_EXIT)
        refuse(rules, "pid_file",
               "a one-shot ends at its exit; for a program that goes into the background, write "
               "`ready = fork`");
    if (section->protocol && section->worker.ready == READY_FORK)
        refuse(rules, "ready", "a program that takes messages must stay in the foreground");
}

static void settle_port(const struct rules *rules)
{
    struct section *section = rules->section;
    if (section->worker.ready == READY_EXIT)
        refuse(rules, "port", "a one-shot is never ready for requests; remove this line");
    else if (section->protocol || section->routing)
        refuse(rules, "port",
               "this takes messages; remove this line, or use `serve` for a socket to them");
    else if (!is_given(rules, "ready"))
        section->worker.ready = READY_PROBE;
}

static void settle_group(const struct rules *rules)
{
    struct section *section = rules->section;
    if (section->group.strategy == ESCALATE)
        refuse(rules, "strategy",
               "only a pool can escalate; for a group, `max_restarts = 0` does the same");
    if (!section->index && section->group.strategy == ONE_FOR_ONE && !is_given(rules, "start"))
        section->group.start = START_PARALLEL;
    if (section->group.stop == STOP_AS_STARTED)
        section->group.stop = section->group.start == START_PARALLEL ? STOP_TOGETHER : STOP_REVERSE;
}

static void settle_pool(const struct rules *rules)
{
    struct section *section = rules->section;
    section->group.start = START_PARALLEL;
    section->group.stop = STOP_TOGETHER;
    if (section->group.strategy == REST_FOR_ONE)
        refuse(rules, "strategy",
               "routees have no order; use one_for_one, one_for_all or escalate");
}

static void settle_routing(const struct rules *rules)
{
    struct section *section = rules->section;
    bool takes_messages = section->protocol || section->messages->serve.kind;
    if (!section->routing && takes_messages && !is_given(rules, "routing"))
        section->routing = ROUTING_ROUND_ROBIN;
    if (section->routing && !section->protocol && !is_given(rules, "protocol")) {
        report_error(
            rules->builder->diagnostics,
            draft_origin(rules->draft, is_given(rules, "routing") ? "routing" : "serve"),
            "%s takes messages, so say how its routees talk, with `function` or `protocol`",
            draft_header(rules->builder, rules->draft));
        report_help(rules->builder->diagnostics, ways_to_talk);
        section->protocol = PROTOCOL_LINES; /* or other keys would draw errors too */
    }
    if (!section->routing != !section->protocol)
        refuse(rules, section->routing ? "protocol" : "routing",
               "a pool that takes messages needs both a routing and a protocol; remove this line");

    if (section->min_size < section->max_size && !section->routing && !section->front)
        refuse(rules, "size",
               "a pool resizes by the pressure of its messages or requests; set `function`, "
               "`protocol` "
               "or `port`, or give one number");
    if (section->messages->resizer.shrink_below >= section->messages->resizer.grow_at)
        refuse(rules, is_given(rules, "shrink_below") ? "shrink_below" : "grow_at",
               "`shrink_below` must be less than `grow_at`, or the pool would never settle");
}

static void settle_router(const struct rules *rules)
{
    if (!is_given(rules, "routing"))
        rules->section->routing = ROUTING_ROUND_ROBIN;
    else if (!rules->section->routing && !rules->draft->has_unknown_messaging)
        refuse(rules, "routing", "a router needs one, such as round_robin");
    if (!is_given(rules, "routees"))
        report_error(rules->builder->diagnostics, rules->section->origin,
                     "%s has no routees; add `routees = NAME ...`",
                     draft_header(rules->builder, rules->draft));
}

static void check_messages(const struct rules *rules)
{
    const struct section *section = rules->section;
    const struct message_rules *messages = section->messages;
    if (section->protocol && section->worker.ready == READY_EXIT)
        refuse(rules, is_given(rules, "ready") ? "ready" : timing_key(section),
               "a one-shot cannot take messages; remove this line, or `protocol` and `routing`");
    if (messages->serve.kind && !section->protocol)
        refuse(rules, "serve",
               "this takes no messages; add `function` or `protocol`, or use `listen`");
    if (messages->state && !uses_libcoppice(section))
        refuse(rules, "state", "only a library worker keeps state; add `protocol = library`");
    else if (messages->state && section->max_size > 1 &&
             section->routing != ROUTING_CONSISTENT_HASH)
        refuse(rules, "state",
               "each key must belong to one process; set `routing = consistent_hash`, or "
               "`size = 1`");

    if (section->worker.listen_stdin && (section->listen.count > 1 || section->protocol))
        refuse(rules, "listen_stdin",
               "there is one stdin; give one `listen` address and no `protocol`");

    if (section->on_demand && !timing_key(section) && !section->listen.count &&
        !section->protocol && !is_given(rules, "listen") && !section->front)
        refuse(rules, "on_demand",
               "nothing could ever ask for it; add `listen` or `port`, or let it take messages");
    if (messages->idle_timeout_ms != UNLIMITED && (section->protocol || section->front) &&
        !section->on_demand)
        refuse(rules, "idle_timeout", "nothing would start it again; add `on_demand = true`");
}

/* What the section lacks for a key to have any effect, or null. */
static const char *unmet(enum key_need need, const struct section *section)
{
    switch (need) {
    case NEEDS_NOTHING:
        return NULL;
    case NEEDS_MESSAGES:
        if (section->protocol || section->kind == SECTION_ROUTER)
            return NULL;
        return "`function` or `protocol`";
    case NEEDS_PORT:
        return section->front ? NULL : "`port`";
    case NEEDS_LOAD:
        return section->protocol || section->front ? NULL : "`function`, `protocol` or `port`";
    case NEEDS_LIBRARY:
        return uses_libcoppice(section) ? NULL : "`protocol = library`";
    case NEEDS_RESIZING:
        return section->min_size < section->max_size ? NULL : "`size = MIN..MAX`";
    case NEEDS_TAIL_CHOPPING:
        return section->routing == ROUTING_TAIL_CHOPPING ? NULL : "`routing = tail_chopping`";
    case NEEDS_SCHEDULE:
        return section->schedule ? NULL : "`schedule`";
    case NEEDS_WATCH:
        return section->watch.watched.count ? NULL : "`watch`";
    case NEEDS_HEALTH:
        return section->health->has_probe ? NULL : "`health`";
    }
    return NULL;
}

static void warn_of_idle_keys(const struct rules *rules)
{
    VEC_EACH (entry, &rules->draft->raw->entries) {
        const struct key *key = key_find(entry->key);
        if (!key || !(key->sections & section_bit(rules->section)))
            continue;
        const char *missing = unmet(key->need, rules->section);
        if (missing)
            report_warning(rules->builder->diagnostics, entry->origin,
                           "%s has no effect without %s", key->name, missing);
    }
}

void apply_rules(struct builder *builder, const struct draft *draft)
{
    struct rules rules = {builder, draft, draft->section};
    switch (draft->section->kind) {
    case SECTION_GROUP:
        settle_group(&rules);
        break;
    case SECTION_POOL:
        settle_pool(&rules);
        break;
    case SECTION_ROUTER:
        settle_router(&rules);
        break;
    case SECTION_WORKER:
        break;
    }
    if (runs_processes(draft->section)) {
        if (is_given(&rules, "function"))
            settle_function(&rules);
        else
            check_command(&rules);
        settle_lifetime(&rules);
        if (draft->section->port.kind)
            settle_port(&rules);
        check_main_process(&rules);
    }
    /* The rest would only repeat that error in other words. */
    if (draft->has_unknown_messaging)
        return;
    if (draft->section->kind == SECTION_POOL)
        settle_routing(&rules);
    if (runs_processes(draft->section))
        check_messages(&rules);
    warn_of_idle_keys(&rules);
}
