/* Where a program with no slash in its name is sought. */
#ifndef BASE_SEARCH_PATH_H
#define BASE_SEARCH_PATH_H

#include <string.h>

#include "base/text.h"

#define DEFAULT_SEARCH_PATH "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"

/* `variables` is like `environ`. */
static inline const char *search_path_in(char *const *variables, const char *fallback)
{
    for (; *variables; variables++)
        if (text_starts_with(*variables, "PATH="))
            return *variables + strlen("PATH=");
    return fallback;
}

#endif
