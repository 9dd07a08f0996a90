/* Replies to each message with the message. */
#include <coppice.h>
#include <err.h>

static void echo(struct coppice_message *message, void *context)
{
    (void)context;
    coppice_reply(message, message->body);
}

int main(void)
{
    struct coppice *runtime = coppice_open(NULL);
    if (!runtime || coppice_serve(runtime, &(struct coppice_actor){.handler = echo}) ||
        coppice_run(runtime))
        errx(1, "%s", coppice_error());
    return coppice_close(runtime);
}
