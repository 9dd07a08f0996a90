#include "coppicectl/offline.h"

#include <errno.h>
#include <fcntl.h>
#include <fnmatch.h>
#include <spawn.h>
#include <stdio.h>
#include <sys/wait.h>
#include <unistd.h>

bool tree_is_down(struct invocation *invocation)
{
    const struct wire_target *target = &invocation->target;
    if (!target->config || target->socket || access(target->config, F_OK) < 0)
        return false;
    struct client *client = &invocation->client;
    client->fd = wire_connect(target, &client->error);
    return client->fd == -ENOENT || client->fd == -ECONNREFUSED;
}

/* The one beside this program, since it is of the same version. */
static char *find_coppice(void)
{
    char *own = realpath("/proc/self/exe", NULL);
    char *path = own ? xasprintf("%.*s/coppice", (int)(strrchr(own, '/') - own), own) : NULL;
    free(own);
    if (path && access(path, X_OK) == 0)
        return path;
    free(path);
    return xstrdup("coppice");
}

int offline_ask(const char *option, const char *config, json_t *items)
{
    char *program_path = find_coppice();
    char *argv[] = {program_path, "check", (char *)option, "--", (char *)config, NULL};
    int ends[2];
    pid_t pid = 0;
    int error = pipe2(ends, O_CLOEXEC) < 0 ? errno : 0;
    if (!error) {
        posix_spawn_file_actions_t actions;
        posix_spawn_file_actions_init(&actions);
        posix_spawn_file_actions_adddup2(&actions, ends[1], STDOUT_FILENO);
        error = posix_spawnp(&pid, program_path, &actions, NULL, argv, environ);
        posix_spawn_file_actions_destroy(&actions);
        close(ends[1]);
        FILE *output = fdopen(ends[0], "r");
        for (json_t *item; output && (item = json_loadf(output, JSON_DISABLE_EOF_CHECK, NULL));)
            json_array_append_new(items, item);
        if (output)
            fclose(output);
    }
    free(program_path);
    if (!error)
        waitpid(pid, NULL, 0);
    return error;
}

static int read_survey(const char *config, json_t *items)
{
    int error = offline_ask("--logs", config, items);
    if (!error && json_array_size(items) &&
        item_is(json_array_get(items, json_array_size(items) - 1), "present"))
        return OUTCOME_DONE;
    return complain(OUTCOME_NO_DAEMON, "no coppice is running for %s, and %s%s", config,
                    error ? "`coppice` cannot be run to read it: " : "it cannot be read",
                    error ? strerror(error) : "");
}

static bool matches_any(const char *pattern, const json_t *names)
{
    for (size_t i = 0; i < json_array_size(names); i++)
        if (fnmatch(pattern, json_string_value(json_array_get(names, i)), 0) == 0)
            return true;
    return false;
}

/* As a running tree reads names. `path` has the node's name and those of the groups above it. */
static bool stands_for(const char *typed, const json_t *path)
{
    if (strcmp(typed, "all") == 0 || matches_any(typed, path))
        return true;
    const char *colon = strchr(typed, ':');
    char *group = colon ? xstrndup(typed, (size_t)(colon - typed)) : NULL;
    bool does = group && matches_any(group, path) && (!colon[1] || matches_any(colon + 1, path));
    free(group);
    return does;
}

static bool is_selected(const json_t *names, const json_t *node, bool *are_used)
{
    bool is = !json_array_size(names);
    for (size_t i = 0; i < json_array_size(names); i++)
        if (stands_for(json_string_value(json_array_get(names, i)), json_object_get(node, "path")))
            is = are_used[i] = true;
    return is;
}

int offline_survey(const struct invocation *invocation, const json_t *names, json_t *items)
{
    json_t *all = json_array();
    int outcome = read_survey(invocation->target.config, all);
    bool *are_used = xcalloc(json_array_size(names) + 1, sizeof *are_used), is_wanted = true;
    for (size_t i = 0; outcome == OUTCOME_DONE && i < json_array_size(all); i++) {
        json_t *item = json_array_get(all, i);
        if (item_is(item, "process"))
            is_wanted = is_selected(names, item, are_used);
        if (!is_wanted && item_is(item, "log"))
            json_object_set_new(item, "kind", json_string("shared"));
        if (is_wanted || !item_is(item, "process"))
            json_array_append(items, item);
    }
    for (size_t i = 0; outcome == OUTCOME_DONE && i < json_array_size(names); i++)
        if (!are_used[i])
            outcome =
                complain(OUTCOME_NO_SUCH_NAME, "no worker in %s is named \"%s\"",
                         invocation->target.config, json_string_value(json_array_get(names, i)));
    if (outcome == OUTCOME_DONE)
        complain(outcome, "no coppice that you can reach runs %s; this is from its files",
                 invocation->target.config);
    free(are_used);
    json_decref(all);
    return outcome;
}
