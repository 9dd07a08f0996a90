/* The core with obedient fake processes, for tests that tell a story. */
#ifndef SUPPORT_STORY_H
#define SUPPORT_STORY_H

#include "core/history.h"

struct story {
    struct tree *tree;
    uint64_t now;
    uint64_t wall_lead; /* the wall clock less `now` */
    int exit_code;      /* -1 until the tree exits */
    /* Names, each between spaces, of workers that wait for the test to make them ready, or exit. */
    const char *slow_to_start, *slow_to_stop;
    const char *at_work;          /* likewise, for EVENT_DRAINED */
    const char *leaving_children; /* likewise, for EVENT_GONE */
    /* "+a" for a spawn, "-a" for a stop signal, "!a" for SIGKILL, "~a" for a job that is awaited,
       "a<TEXT" for a trapped exit, "ok" or "error(TEXT)" for an outcome. */
    struct buf journal, last_journal;
    effect_list effects;
    VEC(struct event) answers;
};

/* cmocka fixtures, and a test that uses them. */
int story_setup(void **state);
int story_teardown(void **state);
#define STORY_TEST(test) cmocka_unit_test_setup_teardown(test, story_setup, story_teardown)

/* In `ini`, `|` ends a line, and each worker or pool gets a command and `ready = notify` unless it
   sets its own. Each function returns the journal of what followed. */
struct spec *story_load(const char *ini);
const char *story_boot(struct story *story, const char *ini);
const char *story_post(struct story *story, struct event event);
const char *story_exit(struct story *story, const char *name, int code);
const char *story_ready(struct story *story, const char *name);
const char *story_command(struct story *story, enum command_verb verb, const char *name);
const char *story_scale(struct story *story, const char *name, uint64_t size);
const char *story_reload(struct story *story, const char *ini);
const char *story_wait(struct story *story, uint64_t ms);

const struct node *story_node(const struct story *story, const char *name);
const char *story_state(const struct story *story, const char *name);

#endif
