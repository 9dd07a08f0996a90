/*
 * library_load NAME COUNT IN_FLIGHT KEYS: calls NAME from outside the tree, and prints the calls a
 * second and the median round trip in microseconds. It sends `add` to each of KEYS keys in turn,
 * or with 0 keys, 64 bytes.
 */
#include <coppice.h>
#include <err.h>
#include <stdio.h>
#include <stdlib.h>

#include "library_clock.h"

static struct coppice *runtime;
static const char *name;
static long wanted, keys, sent, answered;
static double *times; /* when each was sent, and then how long it took */

static void call_next(void);

static void on_reply(const struct coppice_result *result, void *context)
{
    double *time = context;
    if (result->error)
        errx(1, "%.*s", (int)result->body.size, result->body.data);
    *time = seconds_now() - *time;
    if (++answered == wanted)
        coppice_stop(runtime);
    call_next();
}

static void call_next(void)
{
    if (sent == wanted)
        return;
    char body[64] = "";
    size_t size = keys ? (size_t)snprintf(body, sizeof body, "%ld\tadd", sent % keys) : sizeof body;
    times[sent] = seconds_now();
    if (coppice_call(runtime, name, coppice_data(body, size), on_reply, &times[sent++]))
        errx(1, "%s", coppice_error());
}

static int compare(const void *a, const void *b)
{
    double left = *(const double *)a, right = *(const double *)b;
    return (left > right) - (left < right);
}

int main(int argc, char **argv)
{
    if (argc != 5 || (wanted = strtol(argv[2], NULL, 10)) <= 0)
        errx(2, "usage: library_load NAME COUNT IN_FLIGHT KEYS");
    name = argv[1];
    keys = strtol(argv[4], NULL, 10);
    times = calloc((size_t)wanted, sizeof *times);
    runtime = coppice_open(&(struct coppice_options){.threading = COPPICE_INVOKER});
    if (!times || !runtime)
        errx(1, "cannot start: %s", coppice_error());

    double began = seconds_now();
    for (long i = strtol(argv[3], NULL, 10); i > 0; i--)
        call_next();
    if (coppice_run(runtime) || answered < wanted)
        errx(1, "stopped early: %s", coppice_error());
    double rate = (double)wanted / (seconds_now() - began);
    qsort(times, (size_t)wanted, sizeof *times, compare);
    printf("%f %f\n", rate, times[wanted / 2] * 1e6);
    free(times);
    return coppice_close(runtime) != 0;
}
