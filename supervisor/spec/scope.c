#include "spec/scope.h"

#include <fnmatch.h>

static const char *const not_inherited[] = {
    "NOTIFY_SOCKET",    "LISTEN_FDS",     "LISTEN_PID",   "LISTEN_PIDFDID",    "LISTEN_FDNAMES",
    "WATCHDOG_USEC",    "WATCHDOG_PID",   "COPPICE_NAME", "COPPICE_THREADING", "COPPICE_IDLE",
    "COPPICE_INSTANCE", "COPPICE_SOCKET", "COPPICE_*_FD", "COPPICE_STATE",     "COPPICE_PID",
};

struct variable *scope_put(struct scope *scope, const char *text, enum variable_rank rank)
{
    size_t name_length = strcspn(text, "=");
    struct variable *variable = table_get(&scope->names, text, name_length);
    if (variable && variable->rank > rank)
        return variable;

    char *copy = arena_text(&scope->arena, text);
    scope->bytes += strlen(text) + 1;
    if (!variable) {
        variable = arena_alloc(&scope->arena, sizeof *variable);
        table_put(&scope->names, copy, name_length, variable);
        VEC_PUSH(&scope->variables, variable);
    }
    *variable = (struct variable){.text = copy, .name_length = name_length, .rank = rank};
    return variable;
}

void scope_set(struct scope *scope, const char *name, const char *value, enum variable_rank rank)
{
    char *text = xasprintf("%s=%s", name, value);
    scope_put(scope, text, rank);
    free(text);
}

static bool is_inherited(const char *text)
{
    const char *equals = strchr(text, '=');
    if (!equals)
        return false;
    char *name = xstrndup(text, (size_t)(equals - text));
    bool inherited = true;
    for (size_t i = 0; inherited && i < COUNT_OF(not_inherited); i++)
        inherited = fnmatch(not_inherited[i], name, 0) != 0;
    free(name);
    return inherited;
}

void scope_inherit(struct scope *scope, char *const *environment)
{
    for (; environment && *environment; environment++)
        if (is_inherited(*environment))
            scope_put(scope, *environment, RANK_GIVEN);
}

const struct variable *scope_find(const struct scope *scope, const char *name, size_t length)
{
    for (; scope; scope = scope->outer) {
        const struct variable *variable = table_get(&scope->names, name, length);
        if (variable)
            return variable;
    }
    return NULL;
}

const char *scope_get(const struct scope *scope, const char *name)
{
    const struct variable *variable = scope_find(scope, name, strlen(name));
    return variable ? variable_value(variable) : NULL;
}

void scope_free(struct scope *scope)
{
    VEC_FREE(&scope->variables);
    table_free(&scope->names);
    arena_free(&scope->arena);
}
