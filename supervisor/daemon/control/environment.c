#include "daemon/control/environment.h"

#include "base/quantity.h"
#include "base/suggest.h"
#include "daemon/control/verbs.h"
#include "daemon/launch/environment.h"
#include "spec/plan.h"

/* A group stands for its first worker, and a pool for its first routee. Null if there is none. */
static const struct section *find_worker(const struct spec *spec, const char *name,
                                         uint64_t *instance)
{
    const struct section *section = *name ? spec_find(spec, name) : NULL;
    const char *dot = strrchr(name, '.');
    if (!section && dot && parse_count(dot + 1, instance)) {
        char *pool = xstrndup(name, (size_t)(dot - name));
        section = spec_find(spec, pool);
        free(pool);
        bool is_routee =
            section && section->kind == SECTION_POOL && *instance && *instance <= MAX_POOL_SIZE;
        return is_routee ? section : NULL;
    }
    while (section && section->kind != SECTION_WORKER && section->kind != SECTION_POOL)
        section = section->members.count ? section->members.items[0] : NULL;
    *instance = section && section->kind == SECTION_POOL;
    return section;
}

static void explain_absence(const struct spec *spec, const char *name, struct buf *error)
{
    struct guess guess = {.typed = name};
    VEC_EACH (section, &spec->sections)
        if ((*section)->kind == SECTION_WORKER || (*section)->kind == SECTION_POOL)
            guess_offer(&guess, (*section)->name);
    buf_printf(error, "%s has no worker \"%.200s\"", spec->given_path, name);
    if (guess.best)
        buf_printf(error, "; did you mean \"%s\"?", guess.best);
}

static json_t *describe_user(const struct user *user)
{
    json_t *groups = json_array();
    for (size_t i = 0; i < user->group_count; i++)
        json_array_append_new(groups, json_integer(user->groups[i]));
    return json_pack("{so sI sI so}", "name", json_from_text(user->text), "uid",
                     (json_int_t)user->uid, "gid", (json_int_t)user->gid, "groups", groups);
}

static void describe_plan(const struct plan *plan, json_t *result)
{
    struct buf variables = {0};
    for (char **variable = plan->envp; *variable; variable++)
        buf_append(&variables, *variable, strlen(*variable) + 1);
    put_base64(result, "variables", bytes_in(&variables));
    put_base64(result, "directory", bytes_of(plan->directory));
    buf_free(&variables);
}

static void describe_worker(const struct section *section, unsigned instance, const char *socket,
                            json_t *result, struct buf *error)
{
    struct users users = {0};
    const char *account = section->worker.user;
    struct user *user = account ? user_find(&users, 0, account, error) : NULL;
    environment defaults = {0};
    environment_add_usual(&defaults, socket, user);
    if (section->front)
        environment_add(&defaults, "PORT=%u", section->port.port);
    struct plan *plan =
        error->length ? NULL : plan_make(section, instance, environment_entries(&defaults), error);
    if (plan)
        describe_plan(plan, result);
    if (user)
        put_value(result, "user", describe_user(user));
    if (section->worker.umask >= 0)
        put_number(result, "umask", (uint64_t)section->worker.umask);
    plan_free(plan);
    environment_free(&defaults);
    user_release(user);
    users_clear(&users);
}

json_t *environment_describe(const struct spec *spec, const char *name, const char *socket)
{
    json_t *result = json_object();
    struct buf error = {0};
    uint64_t instance = 0;
    const struct section *section = find_worker(spec, name, &instance);
    if (section)
        describe_worker(section, (unsigned)instance, socket, result, &error);
    else
        explain_absence(spec, name, &error);
    put_number(result, "code",
               !section       ? OUTCOME_NO_SUCH_NAME
               : error.length ? OUTCOME_FAILED
                              : OUTCOME_DONE);
    if (error.length)
        put_buf(result, "error", &error);
    buf_free(&error);
    return result;
}

void serve_environment(void *context, struct request *request)
{
    struct control *control = context;
    const char *name = request_text(request, "name");
    request_finish(request, environment_describe(tree_spec(control_tree(control)), name ? name : "",
                                                 daemon_settings(control->daemon)->socket));
}
