#include "keeper/succession.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <sys/wait.h>

#include "base/clock.h"
#include "base/duration.h"
#include "base/fd.h"
#include "base/libc.h"
#include "base/signals.h"
#include "keeper/keeper.h"
#include "os/voice.h"

enum {
    TAKE_OVER_WITHIN_MS = 10000,
    STEADY_AFTER_MS = 1000,
    DEATHS_WITHOUT_PAUSE = 3,
    FIRST_PAUSE_MS = 25,
    LONGEST_PAUSE_MS = 5000,
    /* Then the keeper kills the workers itself, so that a stop cannot hang. */
    MOST_FAILED_STOPS = 5,
    SIGNAL_EXIT_BASE = 128,
};

static const struct supervisor nobody = {.relay.fd = -1};

void keeper_say(const char *format, ...)
{
    if (poll(&(struct pollfd){.fd = STDERR_FILENO, .events = POLLOUT}, 1, 100) != 1)
        return;
    struct buf text = {0}, lines = {0};
    va_list arguments;
    va_start(arguments, format);
    buf_vprintf(&text, format, arguments);
    va_end(arguments);
    voice_put(&lines, buf_text(&text));
    (void)!write(STDERR_FILENO, lines.data, lines.length);
    buf_free(&text);
    buf_free(&lines);
}

static void forget(struct supervisor *supervisor)
{
    relay_close(&supervisor->relay);
    buf_free(&supervisor->refusal);
    *supervisor = nobody;
}

/* One that could not be started looks like one that declined. */
static void start(struct succession *succession, struct supervisor *supervisor,
                  enum arrival arrival)
{
    forget(supervisor);
    struct relay *relay = &supervisor->relay;
    int program = arrival == ARRIVAL_AFTER_CRASH ? succession->program : -1;
    int pid = forker_start(&succession->forker, program, &relay->fd);
    supervisor->started_at = monotonic_ms();
    if (pid < 0) {
        buf_printf(&supervisor->refusal, "cannot start a process: %s", strerror(-pid));
        supervisor->status = W_EXITCODE(EXIT_NOT_STARTED, 0);
        return;
    }
    supervisor->pid = pid;
    relay_queue(relay, (struct relay_message){RELAY_HELLO, .value = RELAY_VERSION,
                                              .number = succession->given_file_limit});
    holdings_list(succession->holdings, relay);
    relay_queue(relay, (struct relay_message){RELAY_ARRIVAL, .value = (int)arrival,
                                              .text = bytes_in(&succession->last_end)});
    relay_flush(relay);
}

static void tell_of_signal(struct succession *succession, int signal)
{
    if (succession->current.relay.fd >= 0)
        relay_queue(&succession->current.relay,
                    (struct relay_message){RELAY_SIGNAL, .value = signal});
}

static bool was_told_to_stop(const struct succession *succession)
{
    const uint8_t *unheard = succession->unheard;
    return unheard[SIGTERM] || unheard[SIGINT] || unheard[SIGQUIT] || unheard[TERMINAL_LOST];
}

void succession_pass_signal(struct succession *succession, int signal)
{
    /* No signal means more the third time than the second. */
    if (succession->unheard[signal] < 2)
        succession->unheard[signal]++;
    tell_of_signal(succession, signal);
    /* It may be waiting for a lock or a disk, and there is nothing to stop in order yet. */
    if (succession->reign == REIGN_STARTING && was_told_to_stop(succession)) {
        signal_child(succession->current.pid, SIGKILL);
        succession->reign = REIGN_OVER;
        succession->exit_status = SIGNAL_EXIT_BASE + (signal == TERMINAL_LOST ? SIGHUP : signal);
    }
}

static void put_in_charge(struct succession *succession)
{
    succession->reign = REIGN_SERVING;
    holdings_renumber(succession->holdings);
    for (int signal = 0; signal < NSIG; signal++)
        for (int i = 0; i < succession->unheard[signal]; i++)
            tell_of_signal(succession, signal);
}

static void keep_program(struct succession *succession, struct supervisor *supervisor)
{
    fd_close(&succession->program);
    succession->program = relay_take_descriptor(&supervisor->relay);
    fcntl(succession->program, F_SETFD, FD_CLOEXEC);
}

static bool has_ended(struct supervisor *supervisor)
{
    if (supervisor->pid && waitpid(supervisor->pid, &supervisor->status, WNOHANG) > 0)
        supervisor->pid = 0;
    return !supervisor->pid;
}

static void describe_end(const struct supervisor *supervisor, struct buf *out)
{
    if (supervisor->refusal.length)
        buf_printf(out, "could not go on: %.*s", (int)supervisor->refusal.length,
                   supervisor->refusal.data);
    else if (WIFSIGNALED(supervisor->status))
        buf_printf(out, "was killed by SIG%s", signal_name(WTERMSIG(supervisor->status)));
    else
        buf_printf(out, "exited with code %d", WEXITSTATUS(supervisor->status));
}

/* ---- An upgrade ---- */

static void dismiss_candidate(struct succession *succession)
{
    struct supervisor *candidate = &succession->candidate;
    if (candidate->pid) {
        signal_group(candidate->pid, SIGKILL);
        signal_child(candidate->pid, SIGKILL);
        VEC_PUSH(&succession->holdings->released, candidate->pid);
    }
    forget(candidate);
    succession->reign = REIGN_SERVING;
}

static void hear_candidate(struct succession *succession)
{
    struct supervisor *candidate = &succession->candidate;
    if (candidate->relay.fd >= 0 && !relay_fill(&candidate->relay))
        fd_close(&candidate->relay.fd);
    for (struct relay_message message; relay_next(&candidate->relay, &message);) {
        if (message.kind == RELAY_DECLINE) {
            buf_append(&candidate->refusal, message.text.data, message.text.size);
        } else if (message.kind == RELAY_TAKE_OVER) {
            keep_program(succession, candidate);
            signal_child(succession->current.pid, SIGKILL);
            succession->reign = REIGN_YIELDING;
        }
    }
    relay_flush(&candidate->relay);
}

static void try_candidate(struct succession *succession)
{
    /* In this order, so that its last words are heard. */
    bool is_gone = has_ended(&succession->candidate);
    hear_candidate(succession);
    if (succession->reign != REIGN_TRYING || (!is_gone && ms_until(succession->deadline)))
        return;
    struct buf why = {0};
    buf_puts(&why, "the new program ");
    if (is_gone)
        describe_end(&succession->candidate, &why);
    else
        buf_printf(&why, "was not ready within %s", duration_exact(TAKE_OVER_WITHIN_MS).text);
    dismiss_candidate(succession);
    relay_queue(&succession->current.relay,
                (struct relay_message){RELAY_GO_ON, .text = bytes_in(&why)});
    buf_free(&why);
}

static void promote_candidate(struct succession *succession)
{
    forget(&succession->current);
    succession->current = succession->candidate;
    succession->candidate = nobody;
    relay_queue(&succession->current.relay, (struct relay_message){.kind = RELAY_GO_ON});
    put_in_charge(succession);
}

/* ---- A death ---- */

static void end_with(struct succession *succession, int status)
{
    succession->reign = REIGN_OVER;
    succession->exit_status =
        WIFEXITED(status) ? WEXITSTATUS(status) : SIGNAL_EXIT_BASE + WTERMSIG(status);
}

static uint64_t take_pause(struct succession *succession)
{
    if (monotonic_ms() - succession->current.started_at >= STEADY_AFTER_MS)
        succession->streak = 0;
    if (++succession->streak <= DEATHS_WITHOUT_PAUSE)
        return 0;
    uint64_t pause = FIRST_PAUSE_MS;
    for (unsigned i = DEATHS_WITHOUT_PAUSE + 1; i < succession->streak && pause < LONGEST_PAUSE_MS;
         i++)
        pause *= 2;
    return pause < LONGEST_PAUSE_MS ? pause : LONGEST_PAUSE_MS;
}

static void on_crash(struct succession *succession)
{
    const char *how = buf_text(&succession->last_end);
    if (was_told_to_stop(succession) && ++succession->failed_stops >= MOST_FAILED_STOPS) {
        keeper_say("the supervisor %s, and none has lasted to stop the tree in order, so "
                   "every worker is killed",
                   how);
        end_with(succession, W_EXITCODE(EXIT_FAILURE, 0));
        return;
    }
    uint64_t pause = take_pause(succession);
    if (pause)
        keeper_say("the supervisor %s, which makes %u in a row; the workers run on, and "
                   "the next starts in %s",
                   how, succession->streak, duration_exact(pause).text);
    succession->reign = REIGN_VACANT;
    succession->deadline = monotonic_ms() + pause;
}

static void on_end(struct succession *succession)
{
    struct supervisor *current = &succession->current;
    buf_clear(&succession->last_end);
    describe_end(current, &succession->last_end);
    switch (succession->reign) {
    case REIGN_STARTING:
    case REIGN_FINISHING:
        if (WIFSIGNALED(current->status) || current->refusal.length)
            keeper_say("the supervisor %s", buf_text(&succession->last_end));
        end_with(succession, current->status);
        break;
    case REIGN_TRYING:
        dismiss_candidate(succession);
        on_crash(succession);
        break;
    case REIGN_SERVING:
        on_crash(succession);
        break;
    case REIGN_YIELDING:
        promote_candidate(succession);
        break;
    case REIGN_VACANT:
    case REIGN_OVER:
        break;
    }
}

void succession_advance(struct succession *succession)
{
    if (succession->reign == REIGN_TRYING)
        try_candidate(succession);
    /* Its relay ends only once a child that it was just starting has made itself known. */
    if (succession->reign != REIGN_VACANT && succession->current.relay.fd < 0 &&
        has_ended(&succession->current))
        on_end(succession);
    if (succession->reign == REIGN_VACANT &&
        (!ms_until(succession->deadline) || was_told_to_stop(succession))) {
        start(succession, &succession->current, ARRIVAL_AFTER_CRASH);
        put_in_charge(succession);
    }
}

int succession_timeout(const struct succession *succession)
{
    if (succession->reign == REIGN_TRYING || succession->reign == REIGN_VACANT)
        return ms_until(succession->deadline);
    return succession->current.pid ? -1 : 0;
}

void succession_obey(struct succession *succession, const struct relay_message *order)
{
    if (order->kind == RELAY_BEGIN) {
        keep_program(succession, &succession->current);
        succession->reign = REIGN_SERVING;
        relay_queue(&succession->current.relay, (struct relay_message){.kind = RELAY_GO_ON});
    } else if (order->kind == RELAY_HEARD) {
        succession->unheard[order->value] = 0;
    } else if (order->kind == RELAY_UPGRADE) {
        start(succession, &succession->candidate, ARRIVAL_FOR_UPGRADE);
        succession->reign = REIGN_TRYING;
        succession->deadline = monotonic_ms() + TAKE_OVER_WITHIN_MS;
    } else if (order->kind == RELAY_DECLINE) {
        buf_append(&succession->current.refusal, order->text.data, order->text.size);
    } else if (order->kind == RELAY_FINISH) {
        succession->reign = REIGN_FINISHING;
    }
}

bool succession_open(struct succession *succession, char **argv, struct holdings *holdings,
                     uint64_t given_file_limit)
{
    *succession = (struct succession){.current = nobody,
                                      .candidate = nobody,
                                      .holdings = holdings,
                                      .given_file_limit = given_file_limit,
                                      .program = -1};
    errno = EAGAIN;
    if (!forker_open(&succession->forker, argv))
        return false;
    start(succession, &succession->current, ARRIVAL_FIRST);
    return true;
}

void succession_close(struct succession *succession)
{
    forker_close(&succession->forker);
    forget(&succession->current);
    fd_close(&succession->program);
    buf_free(&succession->last_end);
}
