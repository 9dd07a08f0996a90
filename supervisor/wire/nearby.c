#include "wire/nearby.h"

#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

static const char *const names[] = {LOCAL_CONFIG, "Procfile.dev", "Procfile"};

static bool is_trusted(uid_t owner)
{
    return owner == 0 || owner == geteuid();
}

/* `directory` is null for the current one. */
static void list_in(const char *directory, path_list *configs, struct buf *refusal)
{
    for (size_t i = 0; i < COUNT_OF(names) && !refusal->length; i++) {
        char *path = directory ? xasprintf("%s/%s", directory, names[i]) : xstrdup(names[i]);
        struct stat link, file;
        bool exists = lstat(path, &link) == 0;
        if (exists && stat(path, &file) < 0)
            file = link;
        exists = exists && !S_ISDIR(file.st_mode);
        if (exists && (!directory || (is_trusted(link.st_uid) && is_trusted(file.st_uid))))
            VEC_PUSH(configs, xstrdup(path));
        else if (exists && !configs->count)
            buf_printf(refusal,
                       "%s belongs to another user (uid %u), so it is not used; if you trust it, "
                       "name it",
                       path, is_trusted(link.st_uid) ? file.st_uid : link.st_uid);
        free(path);
    }
}

void nearby_list(path_list *configs, struct buf *refusal)
{
    list_in(NULL, configs, refusal);
    char *directory = getcwd(NULL, 0);
    for (char *slash;
         directory && !configs->count && !refusal->length && (slash = strrchr(directory, '/'));) {
        *slash = '\0';
        list_in(directory, configs, refusal);
    }
    free(directory);
}

char *nearby_config(struct buf *error)
{
    path_list configs = {0};
    nearby_list(&configs, error);
    char *config = configs.count ? xstrdup(configs.items[0]) : NULL;
    if (!config && !error->length)
        buf_puts(error, "there is no " NEARBY_CONFIGS " here or above; name a file, as in `coppice "
                        "app.ini`, or create " LOCAL_CONFIG
                        " with a [worker:NAME] section and its `command = ...`");
    VEC_FREE_ALL(&configs);
    return config;
}

bool nearby_exists(void)
{
    struct buf error = {0};
    char *config = nearby_config(&error);
    bool exists = config;
    free(config);
    buf_free(&error);
    return exists;
}
