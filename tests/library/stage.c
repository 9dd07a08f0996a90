#include "stage.h"

#include <fcntl.h>
#include <glob.h>
#include <poll.h>
#include <pthread.h>
#include <stdatomic.h>
#include <sys/socket.h>
#include <sys/stat.h>

enum { DEADLINE_MS = 30000, WHOLE_TEST_SECONDS = 120 };

struct coppice *runtime;
struct coppice_options options;
int channel = -1;

static struct coppice_options mode;
static char directory[64];
static int notes[2], gate[2];
static struct buf input;
static size_t last_frame_size;
static atomic_long locks_taken;

int __real_pthread_mutex_lock(pthread_mutex_t *mutex);

int __wrap_pthread_mutex_lock(pthread_mutex_t *mutex)
{
    atomic_fetch_add_explicit(&locks_taken, 1, memory_order_relaxed);
    return __real_pthread_mutex_lock(mutex);
}

int stage_run(const struct CMUnitTest *tests, size_t count, bool idles)
{
    static const struct {
        const char *name;
        enum coppice_threading threading;
        enum coppice_idle receiver, sender, conductor;
    } modes[] = {
        {"shared", COPPICE_SHARED, 0, 0, 0},
        {"shared_network", COPPICE_SHARED_NETWORK, 0, 0, 0},
        {"dedicated", COPPICE_DEDICATED, 0, 0, 0},
        {"invoker", COPPICE_INVOKER, 0, 0, 0},
        {"dedicated, backoff", COPPICE_DEDICATED, COPPICE_BACKOFF, COPPICE_BACKOFF,
         COPPICE_BACKOFF},
        {"shared_network, yield", COPPICE_SHARED_NETWORK, COPPICE_YIELD, 0, 0},
        {"shared, spin", COPPICE_SHARED, COPPICE_SPIN, 0, 0},
    };
    int failures = 0;
    for (size_t i = 0; i < COUNT_OF(modes) && (idles || !modes[i].receiver); i++) {
        mode = (struct coppice_options){.threading = modes[i].threading,
                                        .receiver_idle = modes[i].receiver,
                                        .sender_idle = modes[i].sender,
                                        .conductor_idle = modes[i].conductor,
                                        .drain_ms = DEADLINE_MS};
        print_message("In mode %s:\n", modes[i].name);
        failures += _cmocka_run_group_tests(modes[i].name, tests, count, NULL, NULL);
    }
    return failures;
}

bool is_invoker(void)
{
    return mode.threading == COPPICE_INVOKER;
}

int stage_set_up(UNUSED void **state)
{
    alarm(WHOLE_TEST_SECONDS);
    options = mode;
    locks_taken = 0;
    snprintf(directory, sizeof directory, "/tmp/coppice-library-XXXXXX");
    return !mkdtemp(directory) || chdir(directory) || pipe(notes) || pipe(gate);
}

int stage_tear_down(UNUSED void **state)
{
    close(gate[1]);
    stage_close();
    close(gate[0]);
    close(notes[0]);
    close(notes[1]);
    glob_t files;
    if (glob("*", 0, NULL, &files) == 0)
        for (size_t i = 0; i < files.gl_pathc; i++)
            remove(files.gl_pathv[i]);
    globfree(&files);
    assert_int_equal(rmdir(directory), 0);
    if (is_invoker())
        assert_int_equal(locks_taken, 0);
    return 0;
}

void stage_open(void)
{
    int ends[2];
    assert_int_equal(socketpair(AF_UNIX, SOCK_STREAM, 0, ends), 0);
    char number[16];
    snprintf(number, sizeof number, "%d", ends[1]);
    setenv(CHANNEL_VARIABLE, number, 1);
    channel = ends[0];
    runtime = coppice_open(&options);
    assert_non_null(runtime);
}

void stage_start(void)
{
    if (!is_invoker())
        assert_int_equal(coppice_start(runtime), 0);
    if (channel >= 0 && !options.manual_ready)
        tree_expect(MESSAGE_READY, 0, "");
}

int stage_close(void)
{
    int result = coppice_close(runtime);
    runtime = NULL;
    if (channel >= 0)
        close(channel);
    channel = -1;
    buf_free(&input);
    last_frame_size = 0;
    return result;
}

static void await(int fd, short events)
{
    struct pollfd fds[] = {{fd, events, 0}, {-1, POLLIN, 0}};
    if (runtime && is_invoker())
        fds[1].fd = coppice_fd(runtime);
    for (;;) {
        assert_true(poll(fds, 2, DEADLINE_MS) > 0);
        if (fds[0].revents)
            return;
        if (coppice_step(runtime) < 0)
            fds[1].fd = -1;
    }
}

void stage_await(int fd)
{
    await(fd, POLLIN);
}

void note(const char *format, ...)
{
    char text[256] = "";
    va_list args;
    va_start(args, format);
    vsnprintf(text, sizeof text, format, args);
    va_end(args);
    if (write(notes[1], text, sizeof text) < 0)
        abort();
}

const char *next_note(void)
{
    static char text[256];
    stage_await(notes[0]);
    assert_int_equal(read(notes[0], text, sizeof text), sizeof text);
    return text;
}

void note_result(const struct coppice_result *result, void *context)
{
    if (result->error)
        note("%s %s", (char *)context, strerrorname_np(-result->error));
    else
        note("%s %.*s", (char *)context, (int)result->body.size, result->body.data);
}

void ignore_result(UNUSED const struct coppice_result *result, UNUSED void *context)
{
}

void note_text(void *context)
{
    note("%s", (char *)context);
}

void echo(struct coppice_message *message, UNUSED void *context)
{
    coppice_reply(message, message->body);
}

void run_on(struct coppice_mailbox *mailbox, coppice_handler *handler, void *context)
{
    struct coppice_actor actor = {handler, context, mailbox, false};
    assert_int_equal(coppice_send(&actor, coppice_text(""), NULL, NULL), 0);
}

void gate_wait(void)
{
    char token;
    if (read(gate[0], &token, 1) < 0)
        abort();
}

void gate_open(void)
{
    assert_int_equal(write(gate[1], "", 1), 1);
}

void tree_send(struct wire_message message)
{
    struct buf out = {0};
    message_append(&out, &message);
    while (out.length) {
        await(channel, POLLOUT);
        ssize_t sent = send(channel, out.data, out.length, MSG_DONTWAIT);
        assert_true(sent > 0);
        buf_consume(&out, (size_t)sent);
    }
    buf_free(&out);
}

void tree_deliver(uint64_t id, const char *key, const char *body)
{
    tree_send((struct wire_message){
        .type = MESSAGE_DELIVERY, .id = id, .key = bytes_of(key), .body = bytes_of(body)});
}

struct wire_message tree_receive(void)
{
    enum { CHUNK = 256 * 1024 };
    struct frame frame;
    buf_consume(&input, last_frame_size);
    while (frame_parse(input.data, input.length, MESSAGE_MAX_PAYLOAD, &frame) != FRAME_WHOLE) {
        stage_await(channel);
        ssize_t size = read(channel, buf_reserve(&input, CHUNK), CHUNK);
        assert_true(size > 0);
        buf_commit(&input, (size_t)size);
    }
    last_frame_size = FRAME_HEADER_SIZE + frame.size;
    struct wire_message message;
    assert_true(message_parse(&frame, &message));
    return message;
}

void tree_expect(enum message_type type, uint64_t id, const char *body)
{
    struct wire_message message = tree_receive();
    char text[256];
    snprintf(text, sizeof text, "%.*s", (int)message.body.size, message.body.data);
    assert_string_equal(text, body);
    assert_int_equal(message.type, type);
    assert_int_equal(message.id, id);
}
