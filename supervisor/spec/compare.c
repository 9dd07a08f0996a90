/* What a reload must do about each difference between two versions of a section. */
#include "base/cron.h"
#include "base/hash.h"
#include "base/path.h"
#include "base/text.h"
#include "spec/files.h"
#include "spec/keys.h"
#include "spec/release.h"
#include "spec/storage.h"

struct version {
    const struct section *section;
    struct plan *plan;
    uint64_t release; /* or 0 */
};

static bool same_words(char *const *a, char *const *b)
{
    if (!a || !b)
        return a == b;
    while (*a && text_equal(*a, *b))
        a++, b++;
    return !*a && !*b;
}

static char **sorted(char **words)
{
    size_t count = 0;
    while (words[count])
        count++;
    qsort(words, count, sizeof *words, text_order);
    return words;
}

static bool same_log(const struct log_target *a, const struct log_target *b)
{
    return a->kind == b->kind && text_equal(a->path, b->path);
}

static bool same_probe(const struct probe *a, const struct probe *b)
{
    return a->kind == b->kind && a->is_on_own_port == b->is_on_own_port &&
           a->takes_any_status == b->takes_any_status &&
           text_equal(a->address.text, b->address.text) && text_equal(a->http_path, b->http_path) &&
           same_words(a->argv, b->argv);
}

static bool same_addresses(const struct address_list *a, const struct address_list *b)
{
    bool same = a->count == b->count;
    for (size_t i = 0; same && i < a->count; i++)
        same = text_equal(a->items[i].text, b->items[i].text);
    return same;
}

static bool same_cpus(const struct cpu_list *a, const struct cpu_list *b)
{
    return a->count == b->count &&
           (!a->count || !memcmp(a->items, b->items, a->count * sizeof *a->items));
}

static bool same_names(const struct section_list *a, const struct section_list *b)
{
    bool same = a->count == b->count;
    for (size_t i = 0; same && i < a->count; i++)
        same = text_equal(a->items[i]->name, b->items[i]->name);
    return same;
}

static bool same_readiness(const struct version *old, const struct version *new)
{
    const struct worker_rules *a = &old->section->worker, *b = &new->section->worker;
    return a->ready == b->ready && a->ready_delay_ms == b->ready_delay_ms &&
           text_equal(a->ready_pattern, b->ready_pattern) &&
           same_probe(&old->plan->ready_probe, &new->plan->ready_probe);
}

static bool same_command(const struct version *old, const struct version *new)
{
    return old->section->worker.is_shell ==
           new->section->worker.is_shell &&same_words(old->plan->argv, new->plan->argv);
}

uint64_t section_release_now(const struct section *section)
{
    char *real = path_real(section->templates->base);
    uint64_t release = hash_bytes(real, strlen(real));
    free(real);
    return release;
}

static uint64_t release_of(const struct version *version)
{
    const struct section *section = version->section;
    const char *real =
        table_get_name(&storage_of(section->spec)->real_bases, section->templates->base);
    return version->release || !real ? version->release : hash_bytes(real, strlen(real));
}

/* A directory beside or below the file has changed if a deploy has moved a link on the way. */
static bool same_directory(const struct version *old, const struct version *new)
{
    const char *directory = new->plan->directory, *base = new->section->templates->base;
    if (!text_equal(old->plan->directory, directory))
        return false;
    bool is_within = directory && path_below(base, directory);
    return !is_within || !text_equal(old->section->templates->base, base) ||
           release_of(old) == release_of(new);
}

static bool same_errand(const struct key *key, const struct version *old, const struct version *new)
{
    ptrdiff_t errand =
        (const char **)key_field(key, new->section) - new->section->templates->errands;
    return same_words(old->plan->errands[errand], new->plan->errands[errand]);
}

static bool same_value(const struct key *key, const struct version *old, const struct version *new)
{
    const void *a = key_field(key, old->section), *b = key_field(key, new->section);
    switch (key->type) {
    case VALUE_COUNT:
    case VALUE_PERCENT:
    case VALUE_DURATION:
    case VALUE_SIZE:
    case VALUE_CORES:
    case VALUE_BOOLEAN:
    case VALUE_KEYWORD:
    case VALUE_CRITICAL:
    case VALUE_SIGNAL:
    case VALUE_UMASK:
    case VALUE_NICE:
    case VALUE_BACKOFF:
    case VALUE_CODES:
        return !memcmp(a, b, key->size);
    case VALUE_POOL_SIZE:
        return old->section->min_size == new->section->min_size &&
               old->section->max_size == new->section->max_size;
    case VALUE_TEXT:
    case VALUE_PATH:
        return text_equal(*(const char *const *)a, *(const char *const *)b);
    case VALUE_ADDRESS:
    case VALUE_PORT:
        return text_equal(((const struct address *)a)->text, ((const struct address *)b)->text);
    case VALUE_ADDRESSES:
        return same_addresses(a, b);
    case VALUE_CPUS:
        return same_cpus(a, b);
    case VALUE_GLOBS:
        return globs_equal(*(const struct glob_list *)a, *(const struct glob_list *)b);
    case VALUE_SCHEDULE:
        return cron_equals(old->section->schedule, new->section->schedule);
    case VALUE_ZONE:
        return zone_equals(old->section->zone, new->section->zone);
    case VALUE_HOOK:
        return same_words(old->plan->argv, new->plan->argv);
    case VALUE_COMMAND:
        return new->section->worker.is_shell || same_command(old, new);
    case VALUE_SHELL:
        return !new->section->worker.is_shell || same_command(old, new);
    case VALUE_DIRECTORY:
        return same_directory(old, new);
    case VALUE_LOG:
        return same_log(&old->plan->log, &new->plan->log);
    case VALUE_STDERR_LOG:
        return (!old->section->templates->stderr_log.text &&
                !new->section->templates->stderr_log.text) ||
               same_log(&old->plan->stderr_log, &new->plan->stderr_log);
    case VALUE_READY:
        return same_readiness(old, new);
    case VALUE_HEALTH:
        return same_probe(&old->plan->health_probe, &new->plan->health_probe);
    case VALUE_ERRAND:
        return same_errand(key, old, new);
    case VALUE_PID_FILE:
        return text_equal(old->plan->pid_file, new->plan->pid_file);
    case VALUE_ENV:
        /* A group's variables matter only to the processes that they reach. */
        return !runs_processes(new->section) ||
               same_words(sorted(old->plan->file_env), sorted(new->plan->file_env));
    case VALUE_PARENT:
        return text_equal(old->section->parent->name, new->section->parent->name);
    case VALUE_NAMES:
        return same_names(a, b);
    case VALUE_ENV_FILE:
    case VALUE_INCLUDE:
    case VALUE_BASE:
        return true; /* These show in the values of other keys. */
    }
    return true;
}

/* What a group only passes down shows in the processes that it reaches. */
static bool concerns(const struct key *key, const struct section *section)
{
    if (key->is_inherited && key->on_change == SECTION_RESTART)
        return runs_processes(section);
    return key->sections & section_bit(section);
}

static void mark_differences(const struct section *old, uint64_t release, const struct section *new,
                             unsigned instance, bool differs[MAX_KEYS])
{
    struct version before = {old, plan_draft(old, instance, NULL, NULL, NULL), release};
    struct version after = {new, plan_draft(new, instance, NULL, NULL, NULL), 0};
    for (size_t i = 0; i < config_key_count; i++)
        if (concerns(&config_keys[i], new))
            differs[i] |= !same_value(&config_keys[i], &before, &after);
    plan_free(before.plan);
    plan_free(after.plan);
}

enum section_change section_compare(const struct section *old, const struct section *new,
                                    struct buf *keys)
{
    return section_compare_run(old, 0, NULL, new, keys);
}

bool section_reads_same(const struct section *old, const struct section *new)
{
    uint64_t release = release_of(&(struct version){.section = new});
    return section_compare_run(old, release, "", new, NULL) == SECTION_SAME;
}

enum section_change section_compare_run(const struct section *old, uint64_t release,
                                        const char *links, const struct section *new,
                                        struct buf *keys)
{
    if (section_bit(old) != section_bit(new)) {
        if (keys)
            buf_puts(keys, "kind");
        return SECTION_RESTART;
    }
    bool differs[MAX_KEYS] = {0};
    mark_differences(old, release, new, first_instance(new), differs);
    /* "$COPPICE_INSTANCE" and "1" are the same to the first routee alone. */
    if (old->max_size > 1 && new->max_size > 1)
        mark_differences(old, release, new, 2, differs);

    enum section_change change = SECTION_SAME;
    for (size_t i = 0; i < config_key_count; i++) {
        if (!differs[i])
            continue;
        if (keys)
            buf_printf(keys, "%s%s", change == SECTION_SAME ? "" : ", ", config_keys[i].name);
        if (config_keys[i].on_change > change)
            change = config_keys[i].on_change;
    }
    if (change == SECTION_RESTART)
        return change;
    struct bytes moved = release_find_move(old, links, new);
    if (moved.size && keys)
        buf_printf(keys, "%s%.*s moved", change == SECTION_SAME ? "" : ", ", (int)moved.size,
                   moved.data);
    return moved.size ? SECTION_RESTART : change;
}
