#include "spec/function.h"

#include <ctype.h>
#include <stdbool.h>
#include <string.h>

static const struct {
    const char *ending;
    enum language language;
} endings[] = {
    {".py", LANGUAGE_PYTHON},
    {".js", LANGUAGE_JAVASCRIPT},
    {".mjs", LANGUAGE_JAVASCRIPT},
    {".cjs", LANGUAGE_JAVASCRIPT},
};

/* The carrier comes in the environment: it needs no file, and `ps` stays readable. */
static const struct {
    char *interpreter, *option, *loader;
} starts[] = {
    [LANGUAGE_PYTHON] = {"python3", "-c", "import os;exec(os.environ.pop('" CARRIER_VARIABLE "'))"},
    [LANGUAGE_JAVASCRIPT] = {"node", "-e", "eval(process.env." CARRIER_VARIABLE ")"},
};

static bool is_name(const char *name)
{
    for (const unsigned char *at = (const unsigned char *)name; *at; at++)
        if (*at < 0x80 && !isalnum(*at) && !strchr("_$.", *at))
            return false;
    return *name;
}

enum language function_language(const char *function)
{
    const char *colon = strrchr(function, ':');
    if (!colon || *function == '-' || !is_name(colon + 1))
        return LANGUAGE_NONE;
    for (size_t i = 0; i < COUNT_OF(endings); i++) {
        size_t size = strlen(endings[i].ending);
        if ((size_t)(colon - function) > size && !strncmp(colon - size, endings[i].ending, size))
            return endings[i].language;
    }
    return LANGUAGE_NONE;
}

char **function_argv(const char *function, char *const *interpreter, struct arena *arena)
{
    enum language language = function_language(function);
    char *const usual[] = {starts[language].interpreter, NULL};
    char *const rest[] = {starts[language].option, starts[language].loader, (char *)function, NULL};
    interpreter = interpreter ? interpreter : usual;
    size_t count = 0;
    while (interpreter[count])
        count++;
    char **argv = arena_alloc(arena, count * sizeof *argv + sizeof rest);
    memcpy(argv, interpreter, count * sizeof *argv);
    memcpy(argv + count, rest, sizeof rest);
    return argv;
}
