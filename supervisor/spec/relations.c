/* The keys that name other sections, and what sections must agree on. */
#include "spec/builder.h"

#include <fnmatch.h>
#include <inttypes.h>

#include "base/duration.h"
#include "spec/words.h"

struct name_list {
    struct builder *builder;
    const struct section *owner;
    const struct key *key;
    const struct entry *entry;
    VEC(const struct section *) sections;
};

static bool is_key(const struct name_list *list, const char *name)
{
    return !strcmp(list->key->name, name);
}

/* Why the list cannot hold that section, or null. */
static const char *objection(const struct name_list *list, const struct section *section)
{
    if (is_key(list, "links")) {
        if (section == list->owner)
            return "is this worker itself; remove it";
        return section->kind == SECTION_WORKER
                   ? NULL
                   : "is not a worker, and links join only workers; try `requires`";
    }
    if (is_key(list, "routees")) {
        if (!runs_processes(section))
            return "is not a worker or a pool; name those instead";
        if (list->builder->drafts.items[section->index].has_unknown_messaging)
            return NULL;
        return section->protocol ? NULL : "takes no messages; add `function` or `protocol` to it";
    }
    return section->kind == SECTION_ROUTER ? "is a router, which never starts; name its routees"
                                           : NULL;
}

static void add_once(struct name_list *list, const struct section *section)
{
    struct draft *draft = &list->builder->drafts.items[section->index];
    if (draft->mark != list->builder->last_mark)
        VEC_PUSH(&list->sections, section);
    draft->mark = list->builder->last_mark;
}

static void add_matches(struct name_list *list, const char *pattern)
{
    bool has_match = false;
    VEC_EACH (draft, &list->builder->drafts) {
        if (!objection(list, draft->section) && !fnmatch(pattern, draft->section->name, 0)) {
            add_once(list, draft->section);
            has_match = true;
        }
    }
    if (!has_match)
        report_error(list->builder->diagnostics, list->entry->origin,
                     "routees: \"%.200s\" matches no worker or pool that sets `protocol`", pattern);
}

static void add_name(struct name_list *list, const char *name)
{
    if (is_key(list, "routees") && strpbrk(name, "*?[")) {
        add_matches(list, name);
        return;
    }
    const struct section *section = find_named(list->builder, list->entry, name);
    const char *problem = section ? objection(list, section) : NULL;
    if (problem)
        report_error(list->builder->diagnostics, list->entry->origin, "%s: \"%s\" %s",
                     list->key->name, name, problem);
    else if (section)
        add_once(list, section);
}

static int in_file_order(const void *a, const void *b)
{
    size_t left = (*(const struct section *const *)a)->index;
    size_t right = (*(const struct section *const *)b)->index;
    return (left > right) - (left < right);
}

void read_names(struct builder *builder, const struct draft *draft, const struct key *key,
                const struct scope *scope)
{
    struct name_list list = {.builder = builder, .owner = draft->section, .key = key};
    struct arena scratch = {0};
    struct buf error = {0};
    builder->last_mark++;
    VEC_EACH (entry, &draft->raw->entries) {
        if (strcmp(entry->key, key->name) != 0)
            continue;
        list.entry = entry;
        char **names = expand_words(entry->value, SPLIT_LIST, scope, &scratch, &error);
        if (names && !*names && is_key(&list, "routees"))
            buf_puts(&error, "name at least one worker or pool");
        for (; names && *names; names++)
            add_name(&list, *names);
        report_entry(builder, entry, &error);
    }
    size_t count = list.sections.count, size = sizeof *list.sections.items;
    if (count && is_key(&list, "routees"))
        qsort(list.sections.items, count, size, in_file_order);
    *(struct section_list *)key_field(key, draft->section) = (struct section_list){
        arena_copy(&builder->storage->arena, list.sections.items, count * size), count};
    VEC_FREE(&list.sections);
    arena_free(&scratch);
    buf_free(&error);
}

/* As the routees of a pool do, but under names of their own. */
static bool may_share(const struct section *a, const struct section *b)
{
    return a != b && a->parent == b->parent && a->worker.listen_stdin && b->worker.listen_stdin;
}

static void claim_address(struct builder *builder, struct table *claimed, const struct draft *draft,
                          const char *key, const struct address *address)
{
    const struct draft *first = table_get_name(claimed, address->text);
    if (first && (strcmp(key, "listen") != 0 || !may_share(first->section, draft->section)))
        report_error(builder->diagnostics, draft_origin(draft, key),
                     "%s: %s is already taken by %s; pick another, or share it in a pool", key,
                     address->text, draft_header(builder, first));
    else
        table_put_name(claimed, address->text, (void *)draft);
}

static void check_addresses(struct builder *builder)
{
    struct table claimed = {0};
    VEC_EACH (draft, &builder->drafts) {
        if (draft->section->behind)
            continue;
        if (draft->section->port.kind)
            claim_address(builder, &claimed, draft, "port", &draft->section->port);
        VEC_EACH (address, &draft->section->listen)
            claim_address(builder, &claimed, draft, "listen", address);
        if (draft->section->messages->serve.kind)
            claim_address(builder, &claimed, draft, "serve", &draft->section->messages->serve);
    }
    table_free(&claimed);
}

static void check_worker_count(struct builder *builder)
{
    uint64_t workers = 0, servers = 0;
    VEC_EACH (draft, &builder->drafts) {
        servers += draft->section->front ? draft->section->max_size : 0;
        if (servers > MAX_SERVERS) {
            report_error(builder->diagnostics, draft_origin(draft, "size"),
                         "this takes the tree past the limit of %d processes with `port`",
                         MAX_SERVERS);
            return;
        }
        workers += runs_processes(draft->section) ? draft->section->max_size : 0;
        if (workers > MAX_WORKERS) {
            report_error(builder->diagnostics, draft_origin(draft, "size"),
                         "this takes the tree past the limit of %d workers", MAX_WORKERS);
            return;
        }
    }
}

/* The pauses before that many restarts, of which the first has none. Stops counting at `enough`. */
static uint64_t total_pause(struct backoff backoff, uint64_t restarts, uint64_t enough)
{
    uint64_t total = 0, pauses = restarts ? restarts - 1 : 0;
    for (uint64_t pause = backoff.first_ms; pauses && pause < backoff.longest_ms; pause *= 2) {
        total += pause;
        pauses--;
    }
    if (backoff.longest_ms && pauses > enough / backoff.longest_ms)
        return enough;
    return total + pauses * backoff.longest_ms;
}

static bool outlasts_period(const struct section *member, const struct group_rules *rules)
{
    return member->restart != RESTART_TEMPORARY &&
           total_pause(member->backoff, rules->max_restarts, rules->period_ms) >= rules->period_ms;
}

static void check_intensity(struct builder *builder, const struct draft *draft)
{
    const struct section *section = draft->section, *slow = NULL;
    const struct group_rules *rules = &section->group;
    if (rules->max_restarts == UNLIMITED)
        return;
    if (section->kind == SECTION_WORKER && section->restart == RESTART_TEMPORARY)
        report_warning(builder->diagnostics, draft_origin(draft, "max_restarts"),
                       "max_restarts has no effect on a worker that is never restarted; add "
                       "`restart = transient`");
    if (runs_processes(section) && outlasts_period(section, rules))
        slow = section;
    VEC_EACH (member, &section->members)
        if (!slow && outlasts_period(*member, rules))
            slow = *member;
    if (slow)
        report_warning(builder->diagnostics, draft_origin(draft, "max_restarts"),
                       "max_restarts is out of reach: the backoff of \"%s\" spreads %" PRIu64
                       " restarts over more than %s; raise `max_seconds`, or lower `max_restarts` "
                       "or `backoff`",
                       slow->name, rules->max_restarts, duration_exact(rules->period_ms).text);
}

void check_relations(struct builder *builder)
{
    check_addresses(builder);
    check_worker_count(builder);
    VEC_EACH (draft, &builder->drafts)
        check_intensity(builder, draft);
}
