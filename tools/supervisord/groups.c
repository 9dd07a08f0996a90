/* Reading the file again, adding and removing groups, and restarting the whole. */
#include "base/base64.h"
#include "supervisord/call.h"
#include "wire/json_text.h"

static bool read_file(struct site *site, struct buf *error)
{
    json_t *result = site_ask(site, json_pack("{ss}", "verb", "manifest"), NULL, NULL);
    struct config *offer = config_decode(result);
    if (offer) {
        config_free(site->offer);
        site->offer = offer;
    } else {
        const char *reason = reply_text(result, "error");
        buf_puts(error, *reason ? reason : "it is no supervisord file any more");
    }
    json_decref(result);
    return offer;
}

const struct config *site_offer(struct site *site)
{
    /* A site that lasts for one command cannot know what an earlier command has read. */
    if (!site->offer && !site->observer) {
        struct buf error = {0};
        read_file(site, &error);
        buf_free(&error);
    }
    if (!site->offer)
        site->offer = config_parse(bytes_in(&site->config->manifest));
    return site->offer;
}

static void add_name(json_t *names, const struct process_group *group)
{
    json_array_append_new(names, json_from_text(group->name));
}

void reload_config(struct call *call)
{
    struct site *site = call->site;
    struct buf error = {0};
    if (!read_file(site, &error)) {
        call_fail(call, RPC_CANT_REREAD, buf_text(&error));
        buf_free(&error);
        return;
    }
    json_t *added = json_array(), *changed = json_array(), *removed = json_array();
    VEC_EACH (group, &site->offer->groups) {
        const struct process_group *active =
            table_get_name(&site->config->groups_by_name, (*group)->name);
        if (!active || !groups_are_alike(active, *group))
            add_name(active ? changed : added, *group);
    }
    VEC_EACH (group, &site->config->groups)
        if (!table_get_name(&site->offer->groups_by_name, (*group)->name))
            add_name(removed, *group);
    call->answer = answer_with(json_pack("[[ooo]]", added, changed, removed));
}

/* As under supervisord, a program that cannot run is no reason to refuse it. */
static bool reload(const struct site *site, const struct buf *patch, struct buf *error)
{
    json_t *request = json_pack("{ss sb sb}", "verb", "reload", "no_wait", true, "force", true);
    struct buf text = {0};
    if (patch) {
        base64_encode(&text, bytes_in(patch));
        json_object_set_new(request, "patch", json_string(buf_text(&text)));
    }
    buf_free(&text);
    return site_order(site, request, error);
}

/* `group` is null for a removal. */
static void patch_group(struct call *call, const struct process_group *group, method *resume)
{
    struct buf patch = {0}, error = {0};
    record_begin(&patch, "group");
    record_put_text(&patch, "name", call_text(call, 0));
    if (group)
        record_put_bytes(&patch, "source", group->source);
    record_end(&patch);
    call->resume = resume;
    if (!reload(call->site, &patch, &error))
        call_fail(call, RPC_FAILED, buf_text(&error));
    buf_free(&patch);
    buf_free(&error);
}

static const struct process_group *active_group(const struct call *call)
{
    return table_get_name(&call->site->config->groups_by_name, call_text(call, 0));
}

static void fail_if_cut_short(struct call *call)
{
    if (call->site->mood != MOOD_RUNNING)
        call_fail(call, RPC_SHUTDOWN_STATE, NULL);
    else if (call->site->feeds != call->feeds)
        call_fail(call, RPC_FAILED, "the supervisor crashed meanwhile; try again");
}

static void await_addition(struct call *call)
{
    const struct process_group *group = active_group(call);
    if (!group) {
        fail_if_cut_short(call);
        return;
    }
    VEC_EACH (process, &group->processes)
        if (!process->history.starts && !process_is_down(process))
            return;
    call->answer = answer_with(json_true());
}

void add_group(struct call *call)
{
    const struct process_group *group =
        table_get_name(&site_offer(call->site)->groups_by_name, call_text(call, 0));
    if (!group || active_group(call))
        call_fail(call, group ? RPC_ALREADY_ADDED : RPC_BAD_NAME, call_text(call, 0));
    else
        patch_group(call, group, await_addition);
}

static void await_removal(struct call *call)
{
    if (active_group(call))
        fail_if_cut_short(call);
    else
        call->answer = answer_with(json_true());
}

static bool is_stopped(const struct process_group *group)
{
    VEC_EACH (process, &group->processes)
        if (process->history.pid || process->history.course == COURSE_COMING)
            return false;
    return true;
}

void remove_group(struct call *call)
{
    const struct process_group *group = active_group(call);
    /* It may be added again. */
    site_offer(call->site);
    if (!group || !is_stopped(group))
        call_fail(call, group ? RPC_STILL_RUNNING : RPC_BAD_NAME, call_text(call, 0));
    else
        patch_group(call, NULL, await_removal);
}

/* ---- A restart: each group stops in its turn, all are removed, and the file is loaded ---- */

bool site_restart(struct site *site, struct buf *error)
{
    if (!read_file(site, error))
        return false;
    site_wind_down(site, MOOD_RESTARTING);
    site->restart_step = RESTART_STOPPING;
    site->restart_feeds = site->feeds;
    return true;
}

void restart_all(struct call *call)
{
    struct buf error = {0};
    if (site_restart(call->site, &error))
        call->answer = answer_with(json_true());
    else
        call_fail(call, RPC_CANT_REREAD, buf_text(&error));
    buf_free(&error);
}

/* Returns whether all are down. */
static bool stop_last_group(struct site *site)
{
    for (size_t i = site->config->groups.count; i-- > 0;) {
        const struct process_group *group = site->config->groups.items[i];
        json_t *nodes = json_array();
        bool is_down = true;
        VEC_EACH (process, &group->processes) {
            is_down = is_down && process_is_down(process);
            if (!process_is_down(process) && process->history.course != COURSE_GOING)
                json_array_append_new(nodes, json_string(process->node));
        }
        site_order_each(site, json_pack("{ss}", "verb", "stop"), nodes, NULL);
        if (!is_down)
            return false;
    }
    return true;
}

void site_continue_restart(struct site *site)
{
    if (site->mood != MOOD_RESTARTING)
        return;
    /* A crash of the supervisor forgets a reload. */
    if (site->restart_feeds != site->feeds)
        site->restart_step = RESTART_STOPPING;
    site->restart_feeds = site->feeds;

    struct buf patch = {0}, error = {0};
    bool is_well = true;
    if (site->restart_step == RESTART_STOPPING && stop_last_group(site)) {
        buf_puts(&patch, "clear\n");
        site->restart_step = RESTART_CLEARING;
        site->restart_configs = site->configs;
        is_well = reload(site, &patch, &error);
    } else if (site->restart_step == RESTART_CLEARING && site->restart_configs != site->configs) {
        site->restart_step = RESTART_LOADING;
        is_well = reload(site, NULL, &error);
    }
    if (!is_well) {
        site_log(site, LEVEL_CRITICAL, "the restart failed, and nothing runs until the next: %s",
                 buf_text(&error));
        site->mood = MOOD_RUNNING;
    }
    buf_free(&patch);
    buf_free(&error);
}
