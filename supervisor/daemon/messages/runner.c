/* One launch of a routee: its descriptors, its deliveries and its timeouts. */
#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <sys/ioctl.h>
#include <sys/socket.h>
#include <unistd.h>

#include "base/duration.h"
#include "base/fd.h"
#include "daemon/alarm.h"
#include "daemon/messages/carriers.h"
#include "daemon/messages/internal.h"
#include "os/proc.h"

enum {
    EXIT_GRACE = 2 * SECOND, /* for a routee that has closed its side to turn out to have exited */
    ADVICE_AFTER = 2 * SECOND,
    CATCH_UP_READS = 64, /* more than any pipe holds; what it left behind may never stop writing */
};

struct runner *runner_of(const struct messaging *messaging, uint64_t launch)
{
    return table_get(&messaging->runners, &launch, sizeof launch);
}

static size_t count_unsent(const struct runner *runner)
{
    return runner->starts.count - runner->begun;
}

size_t runner_awaited(const struct runner *runner)
{
    size_t held = port_held(runner->port), unsent = count_unsent(runner);
    return held > unsent ? held - unsent : 0;
}

void runner_log(struct runner *runner, struct bytes line)
{
    runner->logged_lines++;
    logs_inject(runner->member->messaging->logs, runner->member->node->name, runner->launch,
                line.data, line.size);
}

void runner_condemn(struct runner *runner, enum failure failure, const char *format, ...)
{
    if (runner->stage == RUNNER_CONDEMNED)
        return;
    runner->stage = RUNNER_CONDEMNED;
    runner_note_busy(runner);
    struct buf reason = {0};
    buf_printf(&reason, "%s %s: ", runner->member->node->name,
               failure == FAILURE_HUNG ? "hung" : "broke its protocol");
    size_t detail_at = reason.length;
    va_list arguments;
    va_start(arguments, format);
    buf_vprintf(&reason, format, arguments);
    va_end(arguments);

    const char *text = buf_text(&reason);
    port_condemn(runner->port, failure == FAILURE_HUNG ? FAULT_TIMEOUT : FAULT_PROTOCOL, text);
    messaging_post(runner->member->messaging, (struct event){.kind = EVENT_FAILED,
                                                             .launch = runner->launch,
                                                             .failure = failure,
                                                             .text = text + detail_at});
    buf_free(&reason);
}

/* ---- What a crash of the supervisor would find ---- */

void runner_note_busy(struct runner *runner)
{
    if (runner->entry->standing == STANDING_AT_REST)
        runner->entry->standing = STANDING_BUSY;
}

static bool has_open_requests(const struct peer *channel)
{
    return sender_load(channel->sender)->unanswered + channel->stored_load.unanswered > 0 ||
           channel->in.length + channel->out.length > 0;
}

void runner_review(struct runner *runner)
{
    if (runner->stage == RUNNER_CONDEMNED || runner->to_input.length > 0)
        return;
    bool is_busy = runner->stage == RUNNER_HUNG_UP || port_held(runner->port) > 0 ||
                   (runner->channel && has_open_requests(runner->channel));
    runner->entry->standing = is_busy ? STANDING_BUSY : STANDING_AT_REST;
}

/* ---- Time ---- */

static uint64_t grace_deadline(const struct runner *runner)
{
    return runner->stage == RUNNER_HUNG_UP ? runner->hung_up_at + EXIT_GRACE : NEVER;
}

static uint64_t advice_deadline(const struct runner *runner)
{
    bool is_due = runner->advice_at && !runner->member->has_replied && runner->stage == RUNNER_OPEN;
    return is_due ? runner->advice_at : NEVER;
}

static const char *hint_on_silence(const struct runner *runner)
{
    if (runner_has_read_nothing(runner))
        return "; it has not read its stdin yet, so if it is slow to start, set `ready`";
    if (runner->member->has_replied || runner->channel)
        return "";
    return "; it has never replied, so check that it flushes each reply";
}

static uint64_t loading_deadline(const struct runner *runner)
{
    return runner->loading_look_at ? runner->loading_look_at : NEVER;
}

static uint64_t echo_deadline(const struct runner *runner)
{
    return runner->echo_advice_at ? runner->echo_advice_at : NEVER;
}

static void on_reminder(void *owner)
{
    struct runner *runner = owner;
    bool was_late = alarm_time_lost(runner->reminder.alarm);
    messaging_stir(runner->member->messaging);
    runner_catch_up(runner);
    uint64_t now = now_us();
    /* It may have been frozen along with us. */
    if (was_late)
        port_excuse(runner->port);
    if (now >= loading_deadline(runner))
        silence_excuse_loading(runner);
    if (now >= echo_deadline(runner))
        silence_advise_on_echo(runner);
    if (now >= port_deadline(runner->port))
        runner_condemn(runner, FAILURE_HUNG, "no reply within its timeout of %s%s",
                       duration_exact(runner->member->node->section->messages->timeout_ms).text,
                       hint_on_silence(runner));
    if (now >= grace_deadline(runner))
        runner_condemn(runner, FAILURE_PROTOCOL, "it closed its %s and kept running",
                       runner->channel ? "channel" : "stdin or stdout");
    if (now >= advice_deadline(runner))
        runner->advice_at = silence_advise(runner);
    runner_rearm(runner);
}

/* On the way to a message's timeout, so that lost time is noticed. */
static uint64_t next_stride(const struct runner *runner)
{
    uint64_t deadline = port_deadline(runner->port), now = deadline == NEVER ? NEVER : now_us();
    return deadline <= now ? deadline : now + 1000 * alarm_stride((deadline - now) / 1000);
}

void runner_rearm(struct runner *runner)
{
    const uint64_t deadlines[] = {next_stride(runner), grace_deadline(runner),
                                  advice_deadline(runner), loading_deadline(runner),
                                  echo_deadline(runner)};
    uint64_t first = NEVER;
    for (size_t i = 0; i < COUNT_OF(deadlines); i++)
        first = deadlines[i] < first ? deadlines[i] : first;
    reminder_set(&runner->reminder, runner->member->messaging->loop, first, on_reminder, runner);
}

/* Nearly always it has died, and its exit status will say more than this could. */
void runner_hang_up(struct runner *runner)
{
    port_shut(runner->port);
    if (runner->stage != RUNNER_OPEN)
        return;
    runner->stage = RUNNER_HUNG_UP;
    runner->hung_up_at = now_us();
    runner_rearm(runner);
}

/* ---- Bytes ---- */

static bool has_room(const struct buf *out)
{
    return out->length < CONGESTION_BYTES;
}

static void on_first_line(struct runner *runner)
{
    runner->first_sent_at = now_us();
    runner->advice_at = runner->first_sent_at + ADVICE_AFTER;
    if (port_deadline(runner->port) != NEVER)
        runner->loading_look_at = runner->first_sent_at;
}

bool runner_on_deliver(void *owner, const struct delivery *delivery)
{
    struct runner *runner = owner;
    struct buf *out = runner->channel ? &runner->channel->out : &runner->to_input;
    if (delivery->body.size >= LARGE_BYTES)
        messaging_trim_soon(runner->member->messaging);
    runner->entry->standing = STANDING_TORN;
    runner->entry->last_id = delivery->id;
    VEC_PUSH(&runner->starts, runner->written + out->length);
    list_append_once(&runner->member->messaging->runners_to_flush, &runner->in_flush);
    if (runner->channel) {
        if (!batches_add(runner, delivery))
            message_append(out, &(struct wire_message){.type = MESSAGE_DELIVERY,
                                                       .id = delivery->id,
                                                       .key = delivery->key,
                                                       .body = delivery->body});
        peer_touch(runner->channel);
    } else {
        replies_format(runner, delivery, out);
        if (delivery->id == 1)
            on_first_line(runner);
    }
    return has_room(out);
}

void runner_on_forget(void *owner)
{
    frames_send(((struct runner *)owner)->channel, &(struct wire_message){.type = MESSAGE_FORGET});
}

void runner_note_written(struct runner *runner, size_t size, const struct buf *out)
{
    runner->written += size;
    if (out->length == 0)
        runner->begun = runner->starts.count;
    while (count_unsent(runner) > 0 && runner->starts.items[runner->begun] < runner->written)
        runner->begun++;
    size_t held = port_held(runner->port), unsent = count_unsent(runner);
    size_t kept = held > unsent ? held : unsent;
    if (runner->starts.count > 2 * kept) {
        memmove(runner->starts.items, runner->starts.items + runner->starts.count - kept,
                kept * sizeof *runner->starts.items);
        runner->starts.count = kept;
        runner->begun = kept - unsent;
    }
    if (has_room(out))
        port_resume(runner->port);
}

/* How many bytes it has read from its stdin, or -1 if that cannot be told. */
static int64_t count_read(const struct runner *runner)
{
    int unread = 0;
    if (!runner->input || ioctl(descriptor_fd(runner->input), FIONREAD, &unread) < 0)
        return -1;
    return (int64_t)runner->written - unread;
}

bool runner_has_read_nothing(const struct runner *runner)
{
    return count_read(runner) == 0;
}

bool runner_awaits_input(struct runner *runner)
{
    if (runner->to_input.length > 0 || count_read(runner) != (int64_t)runner->written ||
        !proc_waits_for_stdin(runner->pid))
        return false;
    /* It may have printed its reply just before. */
    return runner->output &&
           !poll(&(struct pollfd){descriptor_fd(runner->output), POLLIN, 0}, 1, 0) &&
           port_held(runner->port) > 0;
}

/*
 * What is left in a pipe that nobody can read any more has not run, and counts as never sent. But
 * a program that cannot even start must fail its messages, or they would wait for ever.
 */
void runner_close_input(struct runner *runner)
{
    struct pollfd end = {.fd = runner->input ? descriptor_fd(runner->input) : -1};
    bool is_abandoned = poll(&end, 1, 0) == 1 && (end.revents & POLLERR);
    int64_t taken = is_abandoned && runner->stage != RUNNER_CONDEMNED ? count_read(runner) : -1;
    while (taken > 0 && runner->begun > 0 &&
           runner->starts.items[runner->begun - 1] >= (uint64_t)taken)
        runner->begun--;
    descriptor_close(&runner->input);
}

void runner_flush(struct runner *runner)
{
    list_remove(&runner->in_flush);
    runner_rearm(runner);
    if (!runner->input)
        return;
    size_t length = runner->to_input.length;
    if (descriptor_write(runner->input, &runner->to_input) == TRANSFER_ENDED) {
        runner_close_input(runner);
        runner_hang_up(runner);
        return;
    }
    runner_note_written(runner, length - runner->to_input.length, &runner->to_input);
    descriptor_watch(runner->input, runner->to_input.length > 0 ? UV_WRITABLE : 0);
    runner_review(runner);
}

static void on_input_ready(void *owner, int events)
{
    (void)events;
    struct runner *runner = owner;
    messaging_stir(runner->member->messaging);
    runner_flush(runner);
}

static enum transfer read_output(struct runner *runner)
{
    if (runner->channel)
        return peer_read(runner->channel);
    if (!runner->output)
        return TRANSFER_ENDED;
    enum transfer transfer = descriptor_read(runner->output, &runner->from_output, SIZE_MAX);
    if (transfer == TRANSFER_SOME) {
        replies_take(runner);
        runner->has_printed = true;
        buf_slacken(&runner->from_output);
        list_append_once(&runner->member->messaging->runners_to_flush, &runner->in_flush);
    } else if (transfer == TRANSFER_ENDED) {
        descriptor_close(&runner->output);
        runner_hang_up(runner);
    }
    return transfer;
}

static void on_log_has_room(void *messaging, uint64_t launch)
{
    struct runner *runner = runner_of(messaging, launch);
    if (runner && runner->output)
        descriptor_watch(runner->output, UV_READABLE);
}

static void on_output_ready(void *owner, int events)
{
    (void)events;
    struct runner *runner = owner;
    struct messaging *messaging = runner->member->messaging;
    messaging_stir(messaging);
    uint64_t logged = runner->logged_lines;
    read_output(runner);
    if (runner->output && runner->logged_lines != logged &&
        logs_hold(messaging->logs, runner->launch, on_log_has_room, messaging))
        descriptor_watch(runner->output, 0);
}

void runner_catch_up(struct runner *runner)
{
    for (int i = 0; i < CATCH_UP_READS && read_output(runner) == TRANSFER_SOME; i++)
        continue;
}

/* ---- Beginning and end ---- */

void runner_close(struct runner *runner, const char *how)
{
    struct messaging *messaging = runner->member->messaging;
    table_remove(&messaging->runners, &runner->launch, sizeof runner->launch);
    if (runner->from_output.length > 0)
        runner_log(runner, bytes_in(&runner->from_output));
    runner_close_input(runner);
    port_close(runner->port, count_unsent(runner), FAULT_CRASHED, how);
    if (runner->channel)
        peer_close(runner->channel);
    list_remove(&runner->in_flush);
    descriptor_close(&runner->output);
    ledger_release(&messaging->ledger, runner->entry_number);
    reminder_close(&runner->reminder);
    buf_free(&runner->to_input);
    buf_free(&runner->from_output);
    buf_free(&runner->last_reply);
    buf_free(&runner->tags.body);
    VEC_FREE(&runner->starts);
    free(runner);
    messaging_stir(messaging);
}

static struct runner *create(struct member *member, uint64_t launch)
{
    struct messaging *messaging = member->messaging;
    struct runner *runner = xcalloc(1, sizeof *runner);
    runner->member = member;
    runner->launch = launch;
    runner->protocol = member->node->section->protocol;
    runner->port = port_open(member->routee, runner);
    if (runner->protocol != PROTOCOL_LIBRARY)
        replies_begin(runner);
    list_init(&runner->in_flush);
    table_put(&messaging->runners, &runner->launch, sizeof launch, runner);
    messaging_stir(messaging);
    return runner;
}

static void take_free_entry(struct runner *runner, enum standing standing)
{
    struct messaging *messaging = runner->member->messaging;
    runner->entry_number = ledger_find_free(&messaging->ledger);
    runner->entry = ledger_entry(&messaging->ledger, runner->entry_number);
    *runner->entry = (struct ledger_entry){.launch = runner->launch, .standing = standing};
}

/* `output` is a library worker's channel, or else a stdout. */
static void listen_to(struct runner *runner, struct descriptor *output)
{
    descriptor_give_to(runner->input, on_input_ready, runner);
    if (runner->protocol == PROTOCOL_LIBRARY) {
        runner->channel = peer_open(runner->member->messaging, PEER_CHANNEL, output);
        runner->channel->runner = runner;
        return;
    }
    runner->output = output;
    descriptor_give_to(output, on_output_ready, runner);
    descriptor_watch(output, UV_READABLE);
}

/* These two return the output for listen_to(), or null. */

static struct descriptor *open_pipes(struct runner *runner, struct channel_ends *ends)
{
    struct messaging *messaging = runner->member->messaging;
    int fds[2];
    if (pipe2(fds, O_CLOEXEC) < 0)
        return NULL;
    ends->input = fds[0];
    runner->input = descriptor_open(messaging->loop, fds[1]);
    if (!runner->input || pipe2(fds, O_CLOEXEC) < 0)
        return NULL;
    ends->output = fds[1];
    ends->environment = unbuffered_environment(messaging);
    return descriptor_open(messaging->loop, fds[0]);
}

static struct descriptor *open_channel(struct runner *runner, struct channel_ends *ends)
{
    int fds[2];
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, fds) < 0)
        return NULL;
    ends->channel = fds[1];
    const char *function = runner->member->node->section->messages->function;
    ends->environment = function ? carrier_environment(function) : NULL;
    return descriptor_open(runner->member->messaging->loop, fds[0]);
}

bool runner_open(struct member *member, uint64_t launch, struct channel_ends *ends,
                 struct buf *error)
{
    struct runner *runner = create(member, launch);
    take_free_entry(runner, STANDING_AT_REST);
    struct descriptor *output = runner->protocol == PROTOCOL_LIBRARY ? open_channel(runner, ends)
                                                                     : open_pipes(runner, ends);
    if (output) {
        descriptor_keep(runner->input, 0, "routee's input", launch);
        descriptor_keep(output, runner->entry_number, "routee's output", launch);
        listen_to(runner, output);
        return true;
    }
    buf_printf(error, "cannot open descriptors for its messages: %s", strerror(errno));
    fd_close(&ends->input);
    fd_close(&ends->output);
    fd_close(&ends->channel);
    runner_close(runner, "");
    return false;
}

void runner_cut_off(struct runner *runner)
{
    struct messaging *messaging = runner->member->messaging;
    runner->stage = RUNNER_CONDEMNED;
    runner_note_busy(runner);
    port_condemn(runner->port, FAULT_CRASHED, "its routee was cut off from the supervisor");
    /* Its next bytes may be from the middle of a frame. */
    if (runner->channel)
        descriptor_close(&runner->channel->descriptor);
    messaging_post(messaging, (struct event){.kind = EVENT_CUT_OFF, .launch = runner->launch});
}

void runner_adopt(struct member *member, uint64_t launch)
{
    struct messaging *messaging = member->messaging;
    struct runner *runner = create(member, launch);
    uint64_t number = 0;
    runner->pid = tree_launch(daemon_tree(messaging->daemon), launch).pid;
    runner->input = descriptor_take(messaging->loop, NULL, "routee's input", launch);
    struct descriptor *output =
        descriptor_take(messaging->loop, &number, "routee's output", launch);
    listen_to(runner, output);
    runner->entry_number = number;
    runner->entry = ledger_entry(&messaging->ledger, number);
    if (runner->entry->launch != launch) {
        take_free_entry(runner, STANDING_TORN);
        descriptor_keep(output, runner->entry_number, "routee's output", launch);
    }
    port_count_from(runner->port, runner->entry->last_id);
    bool is_whole = output && (runner->channel || runner->input);
    if (!daemon_parting(messaging->daemon).size &&
        (!is_whole || runner->entry->standing != STANDING_AT_REST))
        runner_cut_off(runner);
}
