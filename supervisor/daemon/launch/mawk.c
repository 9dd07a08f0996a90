#include "daemon/launch/mawk.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "os/spawn.h"

/* Null if there is none. The caller frees it. */
static char *real_path_of(const char *program, const char *search)
{
    if (strchr(program, '/'))
        return realpath(program, NULL);
    for (;; search++) {
        int length = (int)strcspn(search, ":");
        char *candidate = xasprintf("%.*s/%s", length, search, program);
        char *path = access(candidate, X_OK) == 0 ? realpath(candidate, NULL) : NULL;
        free(candidate);
        search += length;
        if (path || !*search)
            return path;
    }
}

static bool runs_mawk(const struct plan *plan)
{
    const char *program = plan->argv[0];
    if (!strstr(basename(program), "awk"))
        return false;
    char *path = real_path_of(program, spawn_search_path(plan->envp));
    bool is_mawk = path && strcmp(basename(path), "mawk") == 0;
    free(path);
    return is_mawk;
}

char **mawk_line_by_line(const struct plan *plan)
{
    if (!runs_mawk(plan))
        return NULL;
    size_t count = 1;
    while (plan->argv[count])
        count++;
    char **argv = xcalloc(count + 2, sizeof *argv);
    argv[0] = plan->argv[0];
    argv[1] = "-Winteractive";
    memcpy(argv + 2, plan->argv + 1, (count - 1) * sizeof *argv);
    return argv;
}
