#include "keeper/background.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <sys/wait.h>

#include "base/fd.h"
#include "keeper/keeper.h"
#include "keeper/succession.h"
#include "os/voice.h"

enum { LONGEST_VERDICT = 4000 }; /* any pipe takes that much without a wait */

/* The keeper writes an `enum debut_verdict` there as one byte, and then the words that go with it.
 */
static int verdict_fd = -1;

static int await_verdict(int fd, int keeper)
{
    char verdict[1 + LONGEST_VERDICT + 1] = {DEBUT_STOPPED};
    ssize_t size = read(fd, verdict, sizeof verdict - 1);
    struct buf words = {0};
    voice_put(&words, verdict + 1);
    fputs(buf_text(&words), stderr);
    buf_free(&words);
    /* So that a script may try again at once. */
    int status = 0;
    if (verdict[0] == DEBUT_STOPPED)
        waitpid(keeper, &status, 0);
    if (size <= 0 && !(WIFEXITED(status) && WEXITSTATUS(status) == EXIT_NOT_STARTED))
        keeper_say("it ended before the tree was ready");
    return verdict[0] == DEBUT_READY ? EXIT_SUCCESS : EXIT_FAILURE;
}

bool background_enter(int *status)
{
    *status = EXIT_FAILURE;
    if (getpid() == 1) {
        keeper_say("as PID 1 it must stay in the foreground, or the container ends; leave out -d");
        return false;
    }
    int ends[2];
    signal(SIGCHLD, SIG_DFL);
    int keeper = pipe2(ends, O_CLOEXEC) < 0 ? -1 : fork();
    if (keeper < 0) {
        keeper_say("cannot go into the background: %s", strerror(errno));
        return false;
    }
    if (keeper) {
        close(ends[1]);
        *status = await_verdict(ends[0], keeper);
        return false;
    }
    close(ends[0]);
    verdict_fd = ends[1];
    setsid();
    int nothing = open("/dev/null", O_RDONLY);
    dup2(nothing, STDIN_FILENO);
    fd_close(&nothing);
    return true;
}

static void pass_verdict(const struct relay_message *order)
{
    struct buf verdict = {0};
    buf_putc(&verdict, (char)order->value);
    buf_append(&verdict, order->text.data,
               order->text.size < LONGEST_VERDICT ? order->text.size : LONGEST_VERDICT);
    (void)!write(verdict_fd, verdict.data, verdict.length);
    fd_close(&verdict_fd);
    buf_free(&verdict);
}

void background_obey(struct relay *relay, const struct relay_message *order)
{
    if (order->kind == RELAY_OUTPUT) {
        int log = relay_take_descriptor(relay);
        dup2(log, STDOUT_FILENO);
        dup2(log, STDERR_FILENO);
        fd_close(&log);
    } else if (order->kind == RELAY_VOICE) {
        voice_use_json(order->value);
    } else if (verdict_fd >= 0) {
        pass_verdict(order);
    }
}
