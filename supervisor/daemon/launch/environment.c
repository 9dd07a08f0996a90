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
    VEC_EACH (entry, variables)
        free(*entry);
    VEC_FREE(variables);
}
