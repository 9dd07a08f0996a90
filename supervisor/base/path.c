#include "base/path.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

const char *path_below(const char *directory, const char *path)
{
    size_t length = strlen(directory);
    return !strncmp(path, directory, length) && strchr("/", path[length]) ? path + length : NULL;
}

char *path_from_here(const char *path)
{
    if (*path == '/')
        return xstrdup(path);
    char *here = getcwd(NULL, 0), *whole = xasprintf("%s/%s", here ? here : ".", path);
    free(here);
    return whole;
}
