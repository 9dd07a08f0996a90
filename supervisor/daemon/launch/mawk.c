#include "daemon/launch/mawk.h"

#include <stdlib.h>
#include <string.h>

#include "base/search_path.h"
#include "spec/host.h"

static bool runs_mawk(const struct plan *plan)
{
    const char *program = plan->argv[0];
    if (!strstr(basename(program), "awk"))
        return false;
    char *found = host_find_program(plan->directory,
                                    search_path_in(plan->envp, DEFAULT_SEARCH_PATH), program);
    char *path = found ? realpath(found, NULL) : NULL;
    bool is_mawk = path && strcmp(basename(path), "mawk") == 0;
    free(path);
    free(found);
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
