#include "support/story.h"

#include <setjmp.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

#include <cmocka.h>

#include "spec/load.h"

int story_setup(void **state)
{
    struct story *story = xcalloc(1, sizeof *story);
    story->exit_code = -1;
    *state = story;
    return 0;
}

int story_teardown(void **state)
{
    struct story *story = *state;
    if (story->tree)
        tree_free(story->tree);
    buf_free(&story->journal);
    buf_free(&story->last_journal);
    VEC_FREE(&story->effects);
    VEC_FREE(&story->answers);
    free(story);
    return 0;
}

static bool is_listed(const char *names, const char *name)
{
    char word[64];
    snprintf(word, sizeof word, " %s ", name);
    return names && strstr(names, word);
}

static void answer(struct story *story, enum event_kind kind, const struct effect *effect)
{
    VEC_PUSH(&story->answers,
             (struct event){.kind = kind,
                            .launch = effect->launch,
                            .pid = (int)effect->launch + 100,
                            .status.signal =
                                kind == EVENT_EXITED && effect->kind != EFFECT_SPAWN ? 15 : 0});
}

static void obey(struct story *story, const struct effect *effect)
{
    const char *name = effect->node ? effect->node->name : "";
    if (effect->kind == EFFECT_SPAWN && effect->node) {
        buf_printf(&story->journal, " +%s", name);
        answer(story, EVENT_SPAWNED, effect);
        if (!is_listed(story->slow_to_start, name))
            answer(story,
                   effect->node->section->worker.ready == READY_EXIT ? EVENT_EXITED : EVENT_READY,
                   effect);
    } else if (effect->kind == EFFECT_TERMINATE || effect->kind == EFFECT_KILL) {
        buf_printf(&story->journal, " %c%s", effect->kind == EFFECT_KILL ? '!' : '-', name);
        if (!is_listed(story->slow_to_stop, name))
            answer(story, EVENT_EXITED, effect);
    } else if (effect->kind == EFFECT_DRAIN && !is_listed(story->at_work, name)) {
        answer(story, EVENT_DRAINED, effect);
    } else if (effect->kind == EFFECT_AWAITED) {
        buf_printf(&story->journal, " ~%s", name);
    } else if (effect->kind == EFFECT_SWEEP && !is_listed(story->leaving_children, name)) {
        answer(story, EVENT_GONE, effect);
    } else if (effect->kind == EFFECT_TELL_EXIT) {
        buf_printf(&story->journal, " %s<%s", name, effect->text);
    } else if (effect->kind == EFFECT_OUTCOME && effect->ok) {
        buf_puts(&story->journal, " ok");
    } else if (effect->kind == EFFECT_OUTCOME) {
        buf_printf(&story->journal, " error(%s)", effect->text);
    } else if (effect->kind == EFFECT_EXIT) {
        story->exit_code = effect->exit_code;
    }
}

static void run(struct story *story, struct event event)
{
    VEC_PUSH(&story->answers, event);
    for (size_t i = 0; i < story->answers.count; i++) {
        event = story->answers.items[i];
        event.wall_ms = story->now + story->wall_lead;
        tree_step(story->tree, &event, story->now, &story->effects);
        VEC_EACH (effect, &story->effects)
            obey(story, effect);
    }
    story->answers.count = 0;
}

static const char *take_journal(struct story *story)
{
    buf_free(&story->last_journal);
    story->last_journal = story->journal;
    story->journal = (struct buf){0};
    return buf_text(&story->last_journal) + (story->last_journal.length > 0);
}

const char *story_post(struct story *story, struct event event)
{
    run(story, event);
    return take_journal(story);
}

struct spec *story_load(const char *ini)
{
    struct buf text = {0};
    char *copy = xstrdup(ini), *rest = NULL;
    for (char *section = strtok_r(copy, "[", &rest); section;
         section = strtok_r(NULL, "[", &rest)) {
        for (char *bar = section; (bar = strchr(bar, '|'));)
            *bar = '\n';
        bool runs = !strncmp(section, "worker", 6) || !strncmp(section, "pool", 4);
        buf_printf(&text, "[%s\n%s%s%s", section,
                   runs && !strstr(section, "canary=") ? "canary = 0\n" : "",
                   runs && !strstr(section, "command") ? "command = x\n" : "",
                   runs && !strstr(section, "ready=") ? "ready = notify\n" : "");
    }
    free(copy);

    struct diagnostics diagnostics = {0};
    struct spec *spec = spec_load_text("/story.ini", buf_text(&text), NULL, &diagnostics);
    buf_clear(&text);
    diagnostics_render(&diagnostics, &text);
    if (!spec)
        fail_msg("%s", buf_text(&text));
    diagnostics_free(&diagnostics);
    buf_free(&text);
    return spec;
}

const char *story_boot(struct story *story, const char *ini)
{
    struct spec *spec = story_load(ini);
    story->tree = tree_create(spec, 1);
    spec_release(spec);
    return story_post(story, (struct event){.kind = EVENT_BOOT});
}

const struct node *story_node(const struct story *story, const char *name)
{
    const struct node *node = tree_find(story->tree, name);
    assert_non_null(node);
    return node;
}

const char *story_state(const struct story *story, const char *name)
{
    const struct node *node = tree_find(story->tree, name);
    return node ? state_name(node->state) : "absent";
}

const char *story_exit(struct story *story, const char *name, int code)
{
    uint64_t launch = node_launch(story_node(story, name)).number;
    return story_post(story,
                      (struct event){.kind = EVENT_EXITED, .launch = launch, .status.code = code});
}

const char *story_ready(struct story *story, const char *name)
{
    return story_post(story, (struct event){.kind = EVENT_READY,
                                            .launch = node_launch(story_node(story, name)).number});
}

static const char *post_command(struct story *story, struct command command)
{
    command.id = 1;
    return story_post(story, (struct event){.kind = EVENT_COMMAND, .command = command});
}

const char *story_command(struct story *story, enum command_verb verb, const char *name)
{
    return post_command(story, (struct command){.verb = verb, .names = &name, .name_count = 1});
}

const char *story_scale(struct story *story, const char *name, uint64_t size)
{
    return post_command(
        story,
        (struct command){.verb = COMMAND_SCALE, .names = &name, .name_count = 1, .size = size});
}

const char *story_reload(struct story *story, const char *ini)
{
    struct spec *spec = story_load(ini);
    const char *journal =
        post_command(story, (struct command){.verb = COMMAND_RELOAD, .spec = spec});
    spec_release(spec);
    return journal;
}

const char *story_wait(struct story *story, uint64_t ms)
{
    uint64_t until = story->now + ms;
    while (tree_deadline(story->tree) <= until) {
        story->now = tree_deadline(story->tree);
        run(story, (struct event){.kind = EVENT_TICK});
    }
    story->now = until;
    return take_journal(story);
}
