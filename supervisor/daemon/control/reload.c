/* `reload` and SIGHUP. Whatever can fail is done first, so that a failure changes nothing. */
#include <unistd.h>

#include "base/base64.h"
#include "base/text.h"
#include "core/reload_vet.h"
#include "daemon/control/describe.h"
#include "daemon/control/verbs.h"
#include "daemon/launch/launcher.h"
#include "daemon/log/notice.h"
#include "daemon/sockets.h"
#include "spec/load.h"

#define NOTHING_CHANGED "nothing was changed, because of the errors above"

/* A big reload would crowd everything else out of Coppice's own log. */
enum { STEPS_LOGGED = 20 };

/* Null if it cannot be used. Errors and warnings go to `remarks`, a line each. */
static struct spec *load(struct control *control, const char *patch, struct buf *remarks)
{
    const struct spec *running = tree_spec(control_tree(control));
    struct diagnostics diagnostics = {0};
    struct buf records = {0};
    struct spec *spec = !patch ? spec_reload(running, environ, &diagnostics)
                        : base64_decode(&records, bytes_of(patch))
                            ? spec_load_patched(running, bytes_in(&records), environ, &diagnostics)
                            : NULL;
    buf_free(&records);
    diagnostics_render(&diagnostics, remarks);
    diagnostics_free(&diagnostics);
    if (!spec)
        return NULL;
    if (!launcher_can_limit(control->launcher, spec, remarks) ||
        !sockets_prepare(control->sockets, spec, remarks)) {
        spec_release(spec);
        return NULL;
    }
    if (!text_equal(spec->socket, running->socket))
        buf_printf(remarks, "%s: warning: a new `socket` takes effect when Coppice next starts\n",
                   spec->given_path);
    messaging_remark_on_reload(control->messaging, spec, remarks);
    return spec;
}

/* Tells the request of errors and warnings, or, for SIGHUP, which has none, the log. */
static struct spec *load_and_remark(struct control *control, struct request *request)
{
    struct buf remarks = {0};
    struct spec *spec = load(control, request ? request_text(request, "patch") : NULL, &remarks);
    char *text = buf_take(&remarks), *rest;
    for (char *line = strtok_r(text, "\n", &rest); line; line = strtok_r(NULL, "\n", &rest)) {
        if (request) {
            json_t *item = new_item("diagnostic");
            put_text(item, "text", line);
            request_send(request, item);
        } else {
            notice("%s", line);
        }
    }
    free(text);
    return spec;
}

static void send_plan(struct request *request, const reload_plan *plan)
{
    VEC_EACH (step, plan) {
        json_t *item = new_item("step");
        put_text(item, "action", reload_action_name(step->action));
        put_text(item, "type", section_type(step->kind));
        put_text(item, "name", step->name);
        put_text(item, "reason", step->reason);
        request_send(request, item);
    }
}

/* supervisord's main log tells of each process, and its readers know no other lines. */
static bool is_narrated(struct control *control)
{
    return !tree_spec(control_tree(control))->dialect.is_stand_in;
}

static void log_plan(const reload_plan *plan)
{
    for (size_t i = 0; i < plan->count && i < STEPS_LOGGED; i++) {
        const struct reload_step *step = &plan->items[i];
        notice("reload: %s %s%s%s", reload_action_name(step->action),
               *step->name ? step->name : "[supervisor]", *step->reason ? ": " : "", step->reason);
    }
    if (plan->count > STEPS_LOGGED)
        notice("reload: and %zu more changes", plan->count - STEPS_LOGGED);
}

static void announce(struct control *control, bool is_done)
{
    if (control->on_reload && !control->reloads.count)
        control->on_reload(control->context, is_done);
}

/* After a reload, whether it was applied, refused or only tried. */
static void conclude(struct control *control, bool is_dry_run)
{
    if (!control->reloads.count)
        sockets_abort(control->sockets);
    if (!is_dry_run)
        announce(control, true);
}

static void post_reload(struct control *control, struct request *request, struct spec *spec)
{
    struct command command = {
        .verb = COMMAND_RELOAD, .id = daemon_command_id(control->daemon), .spec = spec};
    VEC_PUSH(&control->reloads, command.id);
    if (request)
        control_run_command(control, request, command);
    else
        daemon_post(control->daemon, &(struct event){.kind = EVENT_COMMAND, .command = command});
}

static bool is_within(const struct selection *wanted, const struct spec *spec, const char *name)
{
    const struct section *section = spec_find(spec, name);
    while (section && !selection_has(wanted, section->name))
        section = section->parent;
    return section != NULL;
}

/* A reload is all or nothing, so names can only guard it. If false, it has failed the request. */
static bool keeps_to_names(struct request *request, const struct spec *running,
                           const struct spec *spec, const reload_plan *plan)
{
    const json_t *names = request_names(request);
    struct selection wanted = {0};
    const char *unknown = NULL, *stray = NULL;
    for (size_t i = 0; i < json_array_size(names); i++) {
        const char *name = json_string_value(json_array_get(names, i));
        if (strcmp(name, "all") == 0)
            name = "";
        else if (!*name || (!spec_find(running, name) && !spec_find(spec, name)))
            unknown = name;
        selection_add(&wanted, name);
    }
    bool is_guarded = wanted.names.count && !selection_has(&wanted, "");
    VEC_EACH (step, plan) {
        /* The root's own rules follow from its members, as `start` does from priorities. */
        bool is_harmless = !*step->name && step->action == RELOAD_UPDATE;
        if (is_guarded && !is_harmless && !is_within(&wanted, running, step->name) &&
            !is_within(&wanted, spec, step->name))
            stray = *step->name ? step->name : "[supervisor]";
    }
    selection_free(&wanted);
    if (unknown)
        request_fail(request, OUTCOME_NO_SUCH_NAME,
                     "no section is called \"%.200s\"; `coppicectl reread` lists what has changed",
                     unknown);
    else if (stray)
        request_fail(request, OUTCOME_FAILED,
                     "%s would change too, so nothing was applied; `coppicectl reread` lists every "
                     "change, and `update` alone applies them",
                     stray);
    return !unknown && !stray;
}

/* If false, it has failed the request, or told the log. */
static bool can_start(struct control *control, struct request *request, const struct spec *spec,
                      const reload_plan *plan)
{
    const struct obstacle *obstacle = reload_vet(control_tree(control), spec, plan);
    if (!obstacle || (request && request_flag(request, "force")))
        return true;
    char *text = xasprintf("nothing was changed, because %s could not run: %s:%u: %s",
                           obstacle->section->name, obstacle->section->origin.file, obstacle->line,
                           obstacle->text);
    if (request)
        request_fail(request, OUTCOME_FAILED, "%s", text);
    else
        notice("reload: %s", text);
    free(text);
    return false;
}

/* `request` is null for SIGHUP. */
static void reload(struct control *control, struct request *request)
{
    bool is_dry_run = request && request_flag(request, "dry_run");
    if (!is_dry_run)
        announce(control, false);
    struct spec *spec = load_and_remark(control, request);
    if (!spec) {
        if (request)
            request_fail(request, OUTCOME_FAILED, NOTHING_CHANGED);
        else
            notice("reload: " NOTHING_CHANGED);
        conclude(control, is_dry_run);
        return;
    }
    reload_plan plan = {0};
    reload_plan_make(control_tree(control), spec, &plan);
    bool is_refused =
        (request && !keeps_to_names(request, tree_spec(control_tree(control)), spec, &plan)) ||
        !can_start(control, request, spec, &plan);
    if (request && !is_refused)
        send_plan(request, &plan);
    if (is_refused) {
        conclude(control, is_dry_run);
    } else if (is_dry_run) {
        conclude(control, is_dry_run);
        request_finish(request, NULL);
    } else {
        if (is_narrated(control))
            log_plan(&plan);
        post_reload(control, request, spec);
    }
    reload_plan_free(&plan);
    spec_release(spec);
}

void serve_reload(void *context, struct request *request)
{
    reload(context, request);
}

void control_reload(struct control *control)
{
    reload(control, NULL);
}

void reload_hear(struct control *control, const struct effect *effect)
{
    for (size_t i = 0; effect->kind == EFFECT_OUTCOME && i < control->reloads.count; i++) {
        if (control->reloads.items[i] != effect->command)
            continue;
        control->reloads.items[i] = control->reloads.items[--control->reloads.count];
        if (!effect->ok)
            notice("reload failed: %s", effect->text);
        else if (is_narrated(control))
            notice("reloaded");
        conclude(control, false);
        return;
    }
}
