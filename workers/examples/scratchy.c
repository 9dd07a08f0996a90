/* Itchy's partner. It crashes at `hit`, and answers anything else with its pid. */
#include <coppice.h>
#include <err.h>
#include <unistd.h>

static void react(struct coppice_message *message, void *context)
{
    (void)context;
    if (coppice_equals(message->body, "hit"))
        _exit(9);
    coppice_replyf(message, "meow from %d", getpid());
}

int main(void)
{
    struct coppice *runtime = coppice_open(NULL);
    if (!runtime || coppice_serve(runtime, &(struct coppice_actor){.handler = react}) ||
        coppice_run(runtime))
        errx(1, "%s", coppice_error());
    return coppice_close(runtime);
}
