#include "daemon/saves/own_files.h"

#include <limits.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/table.h"
#include "spec/plan.h"

struct own_file {
    struct own_file *namesake;
    char path[];
};

struct own_files {
    struct table by_name; /* the last of the path */
};

static void add(struct own_files *files, const char *path)
{
    if (!path || *path != '/')
        return;
    size_t size = strlen(path) + 1;
    struct own_file *file = xmalloc(sizeof *file + size);
    const char *name = strrchr(memcpy(file->path, path, size), '/') + 1;
    file->namesake = table_remove_name(&files->by_name, name);
    if (file->namesake && !strcmp(file->namesake->path, path)) {
        struct own_file *twin = file->namesake;
        file->namesake = twin->namesake;
        free(twin);
    }
    table_put_name(&files->by_name, name, file);
}

static void add_worker(struct own_files *files, const struct section *section, unsigned instance)
{
    struct buf error = {0};
    struct plan *plan = plan_make(section, instance, NULL, &error);
    if (plan) {
        add(files, plan->log.path);
        add(files, plan->stderr_log.path);
        add(files, plan->pid_file);
    }
    plan_free(plan);
    buf_free(&error);
}

static void add_section(struct own_files *files, const struct tree *tree,
                        const struct section *section)
{
    add(files, section->messages->dead_letters);
    add(files, section->messages->state);
    add(files, section->messages->serve.path);
    VEC_EACH (address, &section->listen)
        add(files, address->path);
    if (section->kind == SECTION_WORKER)
        add_worker(files, section, 0);
    const struct node *pool = section->kind == SECTION_POOL ? tree_find(tree, section->name) : NULL;
    for (unsigned i = 1; pool && (i <= section->max_size || i <= pool->members.count); i++)
        add_worker(files, section, i);
}

static void add_redirection(struct own_files *files, const char *link)
{
    char path[PATH_MAX] = "";
    if (readlink(link, path, sizeof path - 1) > 0)
        add(files, path);
}

struct own_files *own_files_list(struct daemon *daemon)
{
    struct own_files *files = xcalloc(1, sizeof *files);
    const struct settings *settings = daemon_settings(daemon);
    add(files, settings->socket);
    add(files, settings->lock_file);
    add(files, settings->log);
    add(files, state_dir_path(daemon_state_dir(daemon)));
    add_redirection(files, "/proc/self/fd/1");
    add_redirection(files, "/proc/self/fd/2");
    VEC_EACH (section, &tree_spec(daemon_tree(daemon))->sections)
        add_section(files, daemon_tree(daemon), *section);
    return files;
}

static bool stat_directory_of(const char *path, struct stat *status)
{
    char directory[PATH_MAX];
    snprintf(directory, sizeof directory, "%.*s/", (int)(strrchr(path, '/') - path), path);
    return stat(directory, status) == 0;
}

static bool is_beside(const struct own_file *file, const char *path)
{
    struct stat here, there;
    size_t length = (size_t)(strrchr(path, '/') - path);
    for (const struct own_file *it = file; it; it = it->namesake)
        if (!strncmp(it->path, path, length + 1) && !strchr(it->path + length + 1, '/'))
            return true;
    if (file && stat_directory_of(path, &here))
        for (; file; file = file->namesake)
            if (stat_directory_of(file->path, &there) && here.st_dev == there.st_dev &&
                here.st_ino == there.st_ino)
                return true;
    return false;
}

/* Where the name of the file from which it stems ends, or null. */
static const char *find_suffix(const char *name)
{
    const char *dot = strrchr(name, '.'), *dash = strrchr(name, '-');
    if (dash && (!strcmp(dash, "-wal") || !strcmp(dash, "-shm") || !strcmp(dash, "-journal")))
        return dash;
    return dot && !dot[1 + strspn(dot + 1, "0123456789")] ? dot : NULL;
}

bool own_files_have(const struct own_files *files, const char *path)
{
    const char *name = strrchr(path, '/') + 1, *suffix = find_suffix(name);
    return is_beside(table_get_name(&files->by_name, name), path) ||
           (suffix && is_beside(table_get(&files->by_name, name, (size_t)(suffix - name)), path));
}

void own_files_free(struct own_files *files)
{
    size_t cursor = 0;
    for (struct own_file *file; (file = table_next(&files->by_name, &cursor));)
        for (struct own_file *next; file; file = next) {
            next = file->namesake;
            free(file);
        }
    table_free(&files->by_name);
    free(files);
}
