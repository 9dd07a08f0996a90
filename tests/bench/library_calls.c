/*
 * library_calls same|other|thread COUNT: prints the nanoseconds that a send and its reply take,
 * one after another, to an actor on the same mailbox, on another one, or on another thread.
 */
#include <coppice.h>
#include <err.h>
#include <stdio.h>
#include <stdlib.h>

#include "library_clock.h"

static struct coppice *runtime;
static struct coppice_actor callee;
static long wanted, answered;
static double began;

static void echo(struct coppice_message *message, void *context)
{
    (void)context;
    coppice_reply(message, message->body);
}

static void count(const struct coppice_result *result, void *context)
{
    (void)context;
    if (result->error)
        errx(1, "a call failed");
    if (++answered < wanted)
        return;
    printf("%f\n", (seconds_now() - began) * 1e9 / (double)wanted);
    coppice_stop(runtime);
}

static void count_and_call(const struct coppice_result *result, void *context)
{
    count(result, context);
    if (answered < wanted)
        coppice_send(&callee, result->body, count_and_call, NULL);
}

static void begin(void *context)
{
    (void)context;
    began = seconds_now();
    if (callee.mailbox != coppice_main_mailbox(runtime))
        coppice_send(&callee, coppice_text("ping"), count_and_call, NULL);
    else
        for (long i = 0; i < wanted; i++)
            coppice_send(&callee, coppice_text("ping"), count, NULL);
}

int main(int argc, char **argv)
{
    if (argc != 3 || (wanted = strtol(argv[2], NULL, 10)) <= 0)
        errx(2, "usage: library_calls same|other|thread COUNT");
    if (!(runtime = coppice_open(NULL)))
        errx(1, "%s", coppice_error());
    callee = (struct coppice_actor){echo, NULL, coppice_main_mailbox(runtime), false};
    if (!strcmp(argv[1], "other"))
        callee.mailbox = coppice_mailbox_new(runtime);
    if (!strcmp(argv[1], "thread"))
        callee.mailbox = coppice_mailbox_new_blocking(runtime);
    coppice_after(runtime, 0, begin, NULL);
    coppice_run(runtime);
    return coppice_close(runtime) != 0;
}
