/*
 * Links itself to the worker named scratchy, and passes each message on to it. When one of them
 * crashes, so does the other; with --trap, Itchy hears of it instead. `unlink` ends the link.
 */
#include <coppice.h>
#include <err.h>
#include <stdio.h>

#define PARTNER "scratchy"

static void on_linked(const struct coppice_result *result, void *runtime)
{
    if (result->error)
        errx(1, "%.*s", (int)result->body.size, result->body.data);
    coppice_ready(runtime);
}

static void on_exit_of(const char *name, const char *reason, void *context)
{
    (void)context;
    printf("%s ended: %s\n", name, reason);
    fflush(stdout);
}

static void pass_on(struct coppice_message *message, void *runtime)
{
    struct coppice_message *later = coppice_defer(message);
    if (coppice_equals(later->body, "unlink")
            ? coppice_unlink(runtime, PARTNER, coppice_relay, later)
            : coppice_call(runtime, PARTNER, later->body, coppice_relay, later))
        coppice_fail(later, "%s", coppice_error());
}

int main(int argc, char **argv)
{
    bool traps = argc > 1 && !strcmp(argv[1], "--trap");
    struct coppice *runtime = coppice_open(&(struct coppice_options){.manual_ready = true});
    if (!runtime || (traps && coppice_trap_exits(runtime, on_exit_of, NULL)))
        errx(1, "%s", coppice_error());
    struct coppice_actor itchy = {pass_on, runtime, coppice_main_mailbox(runtime), false};
    if (coppice_link(runtime, PARTNER, on_linked, runtime) || coppice_serve(runtime, &itchy) ||
        coppice_run(runtime))
        errx(1, "%s", coppice_error());
    return coppice_close(runtime);
}
