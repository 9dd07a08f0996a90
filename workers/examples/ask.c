/* A client outside the tree: `ask NAME MESSAGE...` calls with all at once, and prints the replies.
 */
#include <coppice.h>
#include <err.h>
#include <stdio.h>

struct errand {
    struct coppice *runtime;
    int unanswered, status;
};

static void print_reply(const struct coppice_result *result, void *context)
{
    struct errand *errand = context;
    if (result->error) {
        warnx("%.*s (%s)", (int)result->body.size, result->body.data, strerror(-result->error));
        errand->status = 1;
    } else {
        printf("%.*s\n", (int)result->body.size, result->body.data);
    }
    if (--errand->unanswered == 0)
        coppice_stop(errand->runtime);
}

int main(int argc, char **argv)
{
    if (argc < 3)
        errx(2, "usage: ask NAME MESSAGE...");
    struct errand errand = {coppice_open(NULL), argc - 2, 0};
    bool failed = !errand.runtime;
    for (int i = 2; i < argc && !failed; i++)
        failed = coppice_call(errand.runtime, argv[1], coppice_text(argv[i]), print_reply, &errand);
    if (failed || coppice_run(errand.runtime)) {
        warnx("%s", coppice_error());
        errand.status = 1;
    }
    coppice_close(errand.runtime);
    return errand.status;
}
