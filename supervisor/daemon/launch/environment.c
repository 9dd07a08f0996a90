#include "daemon/launch/environment.h"

void environment_add(environment *variables, const char *format, ...)
{
    struct buf entry = {0};
    va_list arguments;
    va_start(arguments, format);
    buf_vprintf(&entry, format, arguments);
    va_end(arguments);
    VEC_PUSH(variables, buf_take(&entry));
}

char *const *environment_entries(environment *variables)
{
    VEC_PUSH(variables, NULL);
    variables->count--;
    return variables->items;
}

void environment_free(environment *variables)
{
    VEC_FREE_ALL(variables);
}

void environment_add_usual(environment *defaults, const char *socket, const struct user *user)
{
    /* Behind a pipe, Python would keep its output to itself. */
    environment_add(defaults, "PYTHONUNBUFFERED=1");
    if (socket)
        environment_add(defaults, "COPPICE_SOCKET=%s", socket);
    if (user) {
        environment_add(defaults, "HOME=%s", user->home);
        environment_add(defaults, "USER=%s", user->name);
        environment_add(defaults, "LOGNAME=%s", user->name);
    }
}
