#include "spec/plan.h"

#include <stdio.h>

#include "spec/characters.h"
#include "spec/function.h"
#include "spec/import/import.h"
#include "spec/keys.h"
#include "spec/shell.h"
#include "spec/storage.h"
#include "spec/values.h"
#include "spec/words.h"

struct plan_storage {
    struct plan plan;
    struct spec *spec;
    struct scope scope; /* its arena holds the rest */
};

struct planner {
    const struct section *section;
    const struct raw_section *raw;
    struct diagnostics *diagnostics; /* null: keep quiet */
    struct setting_place place;
};

static void check_assignment(const struct words *words, const char *word, struct origin origin,
                             struct diagnostics *diagnostics)
{
    int length = (int)strcspn(word, "=");
    if (words->error.length && word[length])
        report_error(diagnostics, origin, "env %.*s: %.*s", length, word, (int)words->error.length,
                     words->error.data);
    else if (words->error.length)
        report_error(diagnostics, origin, "env: %.*s", (int)words->error.length, words->error.data);
    else if (!word[length] || !is_env_name(word, (size_t)length))
        report_error(diagnostics, origin,
                     "env: \"%.40s\" is not NAME=VALUE; put no space around the =, and quote a "
                     "value that has spaces",
                     word);
    else if (words->may_hold_another)
        report_warning(diagnostics, origin,
                       "env: the comma and what follows are part of %.*s; put a space between "
                       "variables, or quote the value if that is meant",
                       length, word);
}

static void assign(const struct env_line *line, struct scope *scope,
                   struct diagnostics *diagnostics)
{
    const char *rest = after_prefix(line->value, "export");
    rest = rest && is_blank(*rest) ? rest : line->value;
    struct words words = {.rest = rest, .splitting = SPLIT_ASSIGNMENTS, .scope = scope};
    for (const char *word; scope->bytes <= MAX_ENVIRONMENT_BYTES && (word = words_next(&words));) {
        if (diagnostics)
            check_assignment(&words, word, line->origin, diagnostics);
        /* Where the fault has been reported, each use of the variable need not be. */
        if (strchr(word, '='))
            scope_put(scope, word, RANK_FILE)->is_broken = words.error.length && !diagnostics;
        if (scope->bytes > MAX_ENVIRONMENT_BYTES && diagnostics)
            report_error(diagnostics, line->origin, "the environment grows past the limit of %d MB",
                         MAX_ENVIRONMENT_BYTES >> 20);
    }
    words_free(&words);
}

/* The recursion is bounded by MAX_GROUP_DEPTH. */
static void assign_all(const struct section *section, struct scope *scope,
                       struct diagnostics *diagnostics)
{
    if (section->parent)
        assign_all(section->parent, scope, diagnostics);
    VEC_EACH (block, &section->templates->env)
        VEC_EACH (line, block)
            assign(line, scope, diagnostics);
}

/* ---- Loading looks at every section, but works out only once what they have in common ---- */

/* Smaller blocks are quicker to assign than to keep. */
enum { LINES_WORTH_A_LAYER = 16 };

/* A block's variables, over those of the blocks before it. */
struct layer {
    struct layer_key {
        const struct scope *outer;
        const struct env_line *lines;
        size_t has_user;
    } key;
    struct scope scope;
    bool is_common; /* to all processes, and free of faults, which each reports for itself */
};

static bool mentions(const char *text, const char *name)
{
    for (const char *at = text; (at = strstr(at, name)); at++)
        if (at == text || !strchr(LETTERS DIGITS "_", at[-1]))
            return true;
    return false;
}

static bool may_differ_by_process(const char *text, bool has_user)
{
    return mentions(text, "COPPICE_") || mentions(text, "SUPERVISOR_") ||
           (has_user && (mentions(text, "HOME") || mentions(text, "USER") ||
                         mentions(text, "LOGNAME") || mentions(text, "~/")));
}

static const struct layer *find_layer(struct table *layers, struct layer_key key, size_t count)
{
    struct layer *layer = table_get(layers, &key, sizeof key);
    if (layer)
        return layer;
    layer = xmalloc(sizeof *layer);
    *layer = (struct layer){key, {.outer = key.outer}, true};
    layer->scope.bytes = key.outer->outer ? key.outer->bytes : 0;
    table_put(layers, &layer->key, sizeof key, layer);
    struct diagnostics faults = {0};
    for (size_t i = 0; i < count && layer->is_common; i++) {
        assign(&key.lines[i], &layer->scope, &faults);
        layer->is_common =
            !faults.list.count && !may_differ_by_process(key.lines[i].value, key.has_user);
    }
    diagnostics_free(&faults);
    return layer;
}

/* As assign_all(), but what is common goes into `scope->outer`. It recurses as that does. */
static bool assign_in_layers(const struct section *section, bool is_own, bool has_user,
                             struct scope *scope, struct diagnostics *diagnostics)
{
    bool is_common =
        !section->parent || assign_in_layers(section->parent, false, has_user, scope, diagnostics);
    VEC_EACH (block, &section->templates->env) {
        const struct layer *layer = NULL;
        if (is_common && (!is_own || block->count >= LINES_WORTH_A_LAYER))
            layer =
                find_layer(&storage_of(section->spec)->layers,
                           (struct layer_key){scope->outer, block->items, has_user}, block->count);
        is_common = layer && layer->is_common;
        if (is_common) {
            scope->outer = &layer->scope;
            scope->bytes = layer->scope.bytes;
        }
        for (size_t i = 0; !is_common && i < block->count; i++)
            assign(&block->items[i], scope, diagnostics);
    }
    return is_common;
}

static void assign_while_loading(const struct section *section, bool has_user, struct scope *scope,
                                 struct diagnostics *diagnostics)
{
    assign_in_layers(section, true, has_user, scope, diagnostics);
    /* Programs are looked for along the one in `file_env`. */
    const struct variable *path = scope_find(scope, "PATH", strlen("PATH"));
    if (path && path->rank == RANK_FILE && !path->is_broken)
        scope_put(scope, path->text, RANK_FILE);
}

void plan_forget_layers(struct spec_storage *storage)
{
    size_t cursor = 0;
    for (struct layer *layer; (layer = table_next(&storage->layers, &cursor));) {
        scope_free(&layer->scope);
        free(layer);
    }
    table_free(&storage->layers);
}

/* ---- One process ---- */

static void set_identity(const struct section *section, unsigned instance, struct scope *scope)
{
    if (instance) {
        char number[16];
        snprintf(number, sizeof number, "%u", instance);
        char *name = xasprintf("%s.%s", section->name, number);
        scope_set(scope, "COPPICE_NAME", name, RANK_COPPICE);
        scope_set(scope, "COPPICE_INSTANCE", number, RANK_COPPICE);
        free(name);
    } else if (section->index) {
        scope_set(scope, "COPPICE_NAME", section->name, RANK_COPPICE);
    }
    if (section->spec->format == FORMAT_SUPERVISORD && runs_processes(section))
        supervisord_identify(section, scope_get(scope, "COPPICE_NAME"), scope);
    if (section->protocol != PROTOCOL_LIBRARY || section->messages->function)
        return;
    const struct message_rules *rules = section->messages;
    scope_set(scope, "COPPICE_THREADING", threading_names[rules->threading], RANK_COPPICE);
    scope_set(scope, "COPPICE_IDLE", idling_names[rules->idle], RANK_COPPICE);
    if (rules->state)
        scope_set(scope, "COPPICE_STATE", rules->state, RANK_COPPICE);
}

/* What the daemon gives at the start may be used in values, so loading must let it pass. */
static void set_stand_ins(const struct section *section, struct scope *scope)
{
    static const char *const of_user[] = {"HOME", "USER", "LOGNAME"};
    scope_put(scope, "COPPICE_SOCKET=$COPPICE_SOCKET", RANK_STAND_IN);
    for (size_t i = 0; section->worker.user && i < COUNT_OF(of_user); i++)
        scope_set(scope, of_user[i], section->worker.user, RANK_STAND_IN);
}

void scope_of_section(const struct section *section, struct scope *scope)
{
    scope->outer = &storage_of(section->spec)->inherited;
    set_identity(section, 0, scope);
    assign_while_loading(section, false, scope, NULL);
}

/* Reports the error that the key's value has just given, if any. */
static void check(struct planner *planner, const char *key)
{
    struct buf *error = planner->place.error;
    if (!error->length)
        return;
    const struct entry *entry = planner->raw ? raw_find(planner->raw, key) : NULL;
    if (planner->diagnostics)
        report_error(planner->diagnostics, entry ? entry->origin : planner->section->origin,
                     "%s: %s", key, buf_text(error));
    buf_clear(error);
}

static const char *expand(const struct setting_place *place, const char *value)
{
    struct buf text = {0};
    bool is_good = expand_text(value, place->scope, &text, place->error);
    const char *kept = is_good ? arena_text(place->arena, buf_text(&text)) : NULL;
    buf_free(&text);
    return kept;
}

static struct log_target plan_log(const struct setting_place *place, const char *value)
{
    const char *text = expand(place, value);
    if (!text || is_keyword(text, "stdout"))
        return (struct log_target){.kind = LOG_TO_STDOUT};
    if (is_keyword(text, "none"))
        return (struct log_target){.kind = LOG_TO_NOTHING};
    if (*text && text[strlen(text) - 1] == '/')
        buf_printf(place->error, "%s is a directory; name a file in it", text);
    const char *path = resolve_path(is_keyword(text, "stderr") ? "/dev/stderr" : text, place);
    return (struct log_target){LOG_TO_PATH, path};
}

static char **plan_argv(const struct section *section, const struct setting_place *place)
{
    const char *command = section->templates->command, *function = section->messages->function;
    if (function && function_language(function) && !section->worker.is_shell)
        return function_argv(function, command ? parse_command(command, place) : NULL,
                             place->arena);
    if (!command)
        return NULL;
    if (!section->worker.is_shell)
        return parse_command(command, place);
    const char *argv[] = {"/bin/sh", "-c", command, NULL};
    return arena_copy(place->arena, argv, sizeof argv);
}

static void plan_process(struct planner *planner, struct plan *plan)
{
    const struct templates *templates = planner->section->templates;
    const struct setting_place *place = &planner->place;

    plan->argv = plan_argv(planner->section, place);
    check(planner, "command");
    if (templates->directory) {
        const char *text = expand(place, templates->directory);
        plan->directory = text ? resolve_path(text, place) : NULL;
        check(planner, "directory");
    }
    plan->log = plan->stderr_log = plan_log(place, templates->log);
    check(planner, "log");
    if (templates->stderr_log)
        plan->stderr_log = plan_log(place, templates->stderr_log);
    check(planner, "stderr_log");
    if (templates->ready_probe)
        parse_probe(templates->ready_probe, place, &plan->ready_probe);
    check(planner, "ready");
    if (templates->health_probe)
        parse_probe(templates->health_probe, place, &plan->health_probe);
    check(planner, "health");
}

static char **list_file_variables(struct scope *scope)
{
    char **list = arena_alloc(&scope->arena, (scope->variables.count + 1) * sizeof *list);
    size_t count = 0;
    VEC_EACH (variable, &scope->variables)
        if ((*variable)->rank == RANK_FILE)
            list[count++] = (*variable)->text;
    return list;
}

static char **list_environment(struct scope *scope)
{
    size_t most = scope->outer->variables.count + scope->variables.count, count = 0;
    char **list = arena_alloc(&scope->arena, (most + 1) * sizeof *list);
    VEC_EACH (variable, &scope->outer->variables)
        if (!table_get(&scope->names, (*variable)->text, (*variable)->name_length))
            list[count++] = (*variable)->text;
    VEC_EACH (variable, &scope->variables)
        if ((*variable)->rank != RANK_STAND_IN)
            list[count++] = (*variable)->text;
    return list;
}

struct plan *plan_draft(const struct section *section, unsigned instance, char *const *defaults,
                        const struct raw_section *raw, struct diagnostics *diagnostics)
{
    struct plan_storage *storage = xcalloc(1, sizeof *storage);
    storage->spec = spec_retain(section->spec);

    struct scope *scope = &storage->scope;
    scope->outer = &storage_of(section->spec)->inherited;
    set_stand_ins(section, scope);
    for (; defaults && *defaults; defaults++)
        scope_put(scope, *defaults, RANK_GIVEN);
    set_identity(section, instance, scope);
    scope->bytes = 0; /* The limit is on the file, so that it holds whatever the defaults are. */
    if (raw)
        assign_while_loading(section, section->worker.user, scope, diagnostics);
    else
        assign_all(section, scope, diagnostics);

    struct buf error = {0};
    struct planner planner = {
        section, raw, diagnostics, {scope, section->templates->base, &scope->arena, &error}};
    struct plan *plan = &storage->plan;
    plan->file_env = list_file_variables(scope);
    plan->directory = section->templates->base;
    if (runs_processes(section))
        plan_process(&planner, plan);
    else if (!section->index)
        plan->argv = (char **)section->spec->on_event;
    buf_free(&error);
    arena_seal(&scope->arena);
    return plan;
}

struct plan *plan_make(const struct section *section, unsigned instance, char *const *defaults,
                       struct buf *error)
{
    struct diagnostics diagnostics = {0};
    struct plan *plan = plan_draft(section, instance, defaults, NULL, &diagnostics);
    VEC_EACH (diagnostic, &diagnostics.list) {
        if (plan && diagnostic->severity == SEVERITY_ERROR) {
            buf_puts(error, diagnostic->text);
            plan_free(plan);
            plan = NULL;
        }
    }
    diagnostics_free(&diagnostics);
    if (!plan)
        return NULL;
    struct scope *scope = &CONTAINER_OF(plan, struct plan_storage, plan)->scope;
    plan->envp = list_environment(scope);
    if (section->worker.is_shell)
        plan->argv[2] = (char *)shell_with_exec(plan->argv[2], &scope->arena);
    return plan;
}

void plan_free(struct plan *plan)
{
    if (!plan)
        return;
    struct plan_storage *storage = CONTAINER_OF(plan, struct plan_storage, plan);
    scope_free(&storage->scope);
    spec_release(storage->spec);
    free(storage);
}
