#include "spec/plan.h"

#include <stdio.h>

#include "base/text.h"
#include "spec/assign.h"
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
    for (size_t i = 0; section_user(section) && i < COUNT_OF(of_user); i++)
        scope_set(scope, of_user[i], section->worker.user, RANK_STAND_IN);
}

/* An env file that names a port must not override it. What has none gets the public one. */
static void set_port(const struct section *section, char *const *defaults, struct scope *scope)
{
    char public[16];
    snprintf(public, sizeof public, "PORT=%u", section->port.port);
    const char *assignment = public;
    for (; defaults && *defaults; defaults++)
        if (text_starts_with(*defaults, "PORT="))
            assignment = *defaults;
    scope_put(scope, assignment, RANK_COPPICE);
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
    const struct entry *entry = raw_find_above(planner->raw, key);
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

static const char *resolve_from(const char *base, const char *text, struct setting_place place)
{
    place.directory = base;
    return resolve_path(text, &place);
}

static struct log_target plan_log(const struct setting_place *place, struct path_template value)
{
    const char *text = expand(place, value.text);
    if (!text || is_keyword(text, "stdout"))
        return (struct log_target){.kind = LOG_TO_STDOUT};
    if (is_keyword(text, "none"))
        return (struct log_target){.kind = LOG_TO_NOTHING};
    if (is_keyword(text, "syslog"))
        return (struct log_target){.kind = LOG_TO_SYSLOG};
    if (*text && text[strlen(text) - 1] == '/')
        buf_printf(place->error, "%s is a directory; name a file in it", text);
    const char *path =
        resolve_from(value.base, is_keyword(text, "stderr") ? "/dev/stderr" : text, *place);
    return (struct log_target){LOG_TO_PATH, .path = path};
}

static void copy_to_syslog(struct log_target *target)
{
    if (target->kind == LOG_TO_NOTHING)
        target->kind = LOG_TO_SYSLOG;
    target->is_copied = target->kind != LOG_TO_SYSLOG;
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

static void plan_errands(struct planner *planner, struct plan *plan, struct scope *scope)
{
    const struct templates *templates = planner->section->templates;
    for (size_t errand = 0; errand < ERRAND_KINDS; errand++) {
        if (!templates->errands[errand])
            continue;
        /* Only now, so that no other key can use it. */
        if (errand != ERRAND_PRE_START)
            scope_put(scope, "COPPICE_PID=$COPPICE_PID", RANK_STAND_IN);
        plan->errands[errand] = parse_command(templates->errands[errand], &planner->place);
        check(planner, errand_keys[errand]);
    }
}

static void plan_probe(const struct planner *planner, const char *value, struct probe *probe)
{
    const struct setting_place *place = &planner->place;
    if (!parse_probe(value, place, probe) || !probe->is_on_own_port)
        return;
    if (planner->section->port.kind)
        probe->address.port = (uint16_t)strtoul(scope_get(place->scope, "PORT"), NULL, 10);
    else if (!planner->raw || !raw_find(planner->raw, "port"))
        buf_printf(place->error,
                   "\"%.80s\" is not a probe without `port`; write http://HOST:PORT/PATH, "
                   "unix:PATH or exec:COMMAND",
                   probe->text);
}

/* A connection alone proves little: gunicorn listens before it has loaded the application. */
static void plan_first_answer(const struct planner *planner, struct probe *probe)
{
    plan_probe(planner, "/", probe);
    probe->text = "$PORT";
    probe->takes_any_status = true;
    if (planner->section->port_mode == PORT_TCP)
        probe->kind = PROBE_CONNECT;
}

static void plan_process(struct planner *planner, struct plan *plan)
{
    const struct templates *templates = planner->section->templates;
    const struct setting_place *place = &planner->place;

    plan->argv = plan_argv(planner->section, place);
    check(planner, "command");
    if (templates->directory.text) {
        const char *text = expand(place, templates->directory.text);
        plan->directory = text ? resolve_from(templates->directory.base, text, *place) : NULL;
        check(planner, "directory");
    }
    plan->log = plan->stderr_log = plan_log(place, templates->log);
    check(planner, "log");
    if (templates->stderr_log.text)
        plan->stderr_log = plan_log(place, templates->stderr_log);
    check(planner, "stderr_log");
    if (planner->section->worker.log_syslog & COPY_STDOUT)
        copy_to_syslog(&plan->log);
    if (planner->section->worker.log_syslog & COPY_STDERR)
        copy_to_syslog(&plan->stderr_log);
    if (templates->ready_probe)
        plan_probe(planner, templates->ready_probe, &plan->ready_probe);
    else if (planner->section->worker.ready == READY_PROBE)
        plan_first_answer(planner, &plan->ready_probe);
    check(planner, "ready");
    if (templates->health_probe)
        plan_probe(planner, templates->health_probe, &plan->health_probe);
    check(planner, "health");
    if (templates->pid_file) {
        const char *text = expand(place, templates->pid_file);
        plan->pid_file = text ? resolve_path(text, place) : NULL;
        check(planner, "pid_file");
    }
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
    if (section->port.kind)
        set_port(section, defaults, scope);
    for (; defaults && *defaults; defaults++)
        scope_put(scope, *defaults, RANK_GIVEN);
    set_identity(section, instance, scope);
    scope->bytes = 0; /* The limit is on the file, so that it holds whatever the defaults are. */
    if (raw)
        assign_while_loading(section, section_user(section), scope, diagnostics);
    else
        assign_all(section, scope, diagnostics);

    struct buf error = {0};
    struct planner planner = {
        section, raw, diagnostics, {scope, section->templates->base, &scope->arena, &error}};
    struct plan *plan = &storage->plan;
    plan->file_env = list_file_variables(scope);
    plan->directory = section->templates->base;
    plan->inherits_directory = section->templates->inherits_directory;
    if (runs_processes(section)) {
        plan_process(&planner, plan);
        plan_errands(&planner, plan, scope);
    } else if (!section->index) {
        plan->argv = (char **)section->spec->on_event;
    }
    buf_free(&error);
    arena_seal(&scope->arena);
    return plan;
}

/*
 * When the first process of a terminal ends, the kernel sends SIGHUP to the rest. So a shell must
 * not die of the stop signal while its programs, which get that too, are still cleaning up.
 */
static char *outlasting(const char *text, int stop_signal, struct arena *arena)
{
    char *whole = xasprintf("trap 'wait; trap - %d; kill -%d $$' %d; %s", stop_signal, stop_signal,
                            stop_signal, text);
    char *kept = (char *)arena_text(arena, whole);
    free(whole);
    return kept;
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
    if (section->worker.is_shell && section->worker.has_terminal)
        plan->argv[2] = outlasting(plan->argv[2], section->worker.stop_signal, &scope->arena);
    return plan;
}

struct arena *plan_arena(struct plan *plan)
{
    return &CONTAINER_OF(plan, struct plan_storage, plan)->scope.arena;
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
