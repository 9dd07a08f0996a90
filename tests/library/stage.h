/*
 * A runtime under test, with the test in Coppice's place at the other end of its channel. Handlers
 * run on other threads, so they only leave notes, and the test checks those in order.
 */
#ifndef LIBRARY_STAGE_H
#define LIBRARY_STAGE_H

#include <errno.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include <cmocka.h>
#include <coppice.h>

#include "wire/message.h"

#define UNUSED __attribute__((unused))
#define STAGE_TEST(test) cmocka_unit_test_setup_teardown(test, stage_set_up, stage_tear_down)

extern struct coppice *runtime;
/* The mode that the tests now run in. Add to them before stage_open(). */
extern struct coppice_options options;
extern int channel;

/* Runs the tests in each threading mode, and with `idles` under each idle strategy too. */
int stage_run(const struct CMUnitTest *tests, size_t count, bool idles);
/* The working directory is an empty one. */
int stage_set_up(void **state);
int stage_tear_down(void **state);

void stage_open(void);
/* Also takes the worker's report of readiness, unless that is manual. */
void stage_start(void);
int stage_close(void);
bool is_invoker(void);
/* Waits until `fd` is readable, and keeps an invoker going meanwhile. */
void stage_await(int fd);

void note(const char *format, ...) PRINTF_LIKE(1, 2);
/* A callback that notes "CONTEXT BODY", or "CONTEXT ERRNO_NAME" for an error. */
void note_result(const struct coppice_result *result, void *context);
void ignore_result(const struct coppice_result *result, void *context);
/* A task that notes its context. */
void note_text(void *context);
const char *next_note(void);
#define EXPECT(...)                                                              \
    for (const char **want = (const char *[]){__VA_ARGS__, NULL}; *want; want++) \
    assert_string_equal(next_note(), *want)

void echo(struct coppice_message *message, void *context);
/* Has `handler` run on a mailbox. */
void run_on(struct coppice_mailbox *mailbox, coppice_handler *handler, void *context);
/* Blocks a handler until the test opens the gate for it. */
void gate_wait(void);
void gate_open(void);

void tree_send(struct wire_message message);
void tree_deliver(uint64_t id, const char *key, const char *body);
/* Valid until the next one. */
struct wire_message tree_receive(void);
void tree_expect(enum message_type type, uint64_t id, const char *body);

#endif
