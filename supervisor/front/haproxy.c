/*
 * With no server at all, HAProxy answers 503 at once. It queues requests only while every server is
 * full. So it always has one, the *lobby*, with room for one request, and this process keeps that
 * place taken with a request that is never answered, the *plug*. So that no client
 * takes the place first, one that comes before the plug goes round through HAProxy `again`.
 */
#include "front/haproxy.h"

#include <errno.h>
#include <fcntl.h>
#include <grp.h>
#include <inttypes.h>
#include <netinet/in.h>
#include <poll.h>
#include <pwd.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/fd.h"
#include "base/search_path.h"
#include "base/signals.h"
#include "base/socket.h"

enum {
    MOST_DESCRIPTORS = 65536, /* HAProxy allows itself half as many connections */
    LONGEST_TIMEOUT_MS = 2000000000,
    OUTPUT_KEPT = 4096,
    NOBODY = 65534,
    /* An answer takes well under a millisecond. Time that this process is frozen does not count. */
    SECONDS_TO_ANSWER = 30,
};

/* Those of `show stat`, which only ever adds more at the end. */
enum column { PROXY, SERVER, QUEUED, CURRENT = 4, TOTAL = 7, STATUS = 17, ERRORS = 43, COLUMNS };

/* HAProxy's ends of the socket pairs, over which connections are passed. */
struct doors {
    int admin, plug, lobby, again[2];
};

static _Noreturn void give_up(const char *what)
{
    fprintf(stderr, "cannot %s: %s\n", what, strerror(errno));
    exit(EXIT_FAILURE);
}

/* ---- Starting ---- */

/* Only numbers go into it. With one thread, no request can be queued just as a server opens. */
static void write_config(int fd, const struct haproxy_setup *setup, struct doors doors)
{
    dprintf(fd,
            "global\n"
            "  nbthread 1\n"
            "  tune.bufsize 32768\n"
            "  stats socket sockpair@%d level admin\n"
            "  stats timeout %d\n"
            "defaults\n"
            "  mode %s\n"
            "  timeout connect 10s\n"
            "  timeout check 10s\n"
            "  timeout queue %" PRIu64 "\n"
            "frontend plug\n"
            "  bind sockpair@%d\n"
            "  default_backend servers\n"
            "frontend public\n"
            "  bind fd@%d\n"
            "  option clitcpka\n"
            "  use_backend servers if { srv_conn(servers/lobby) gt 0 }\n"
            "  default_backend again\n"
            "%s"
            "listen again\n"
            "  bind sockpair@%d\n"
            "  use_backend servers if { srv_conn(servers/lobby) gt 0 }\n"
            "  server again sockpair@%d\n"
            "backend servers\n"
            "  balance leastconn\n"
            "  retries 10\n"
            "  option redispatch 1\n"
            "  server lobby sockpair@%d maxconn 1\n"
            "%s",
            doors.admin, LONGEST_TIMEOUT_MS, setup->is_tcp ? "tcp" : "http",
            setup->wait_ms < LONGEST_TIMEOUT_MS ? setup->wait_ms : LONGEST_TIMEOUT_MS, doors.plug,
            setup->listener,
            setup->is_tcp ? ""
                          : "  timeout http-request 1m\n"
                            "  timeout http-keep-alive 1h\n"
                            "  option http-ignore-probes\n"
                            "  option idle-close-on-response\n"
                            "  option forwardfor\n",
            doors.again[0], doors.again[1], doors.lobby,
            setup->is_tcp ? ""
                          : "  http-reuse safe\n"
                            "  option abortonclose\n");
}

/* Returns our end. HAProxy inherits the other. */
static int make_pair(int *theirs)
{
    int ends[2];
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) < 0)
        give_up("make a socket pair");
    fcntl(ends[1], F_SETFD, 0);
    *theirs = ends[1];
    return ends[0];
}

/* Makes a door with one connection waiting behind it, and returns our end of that. */
static int connect_through(int *door)
{
    int ours = make_pair(door), far, near = make_pair(&far);
    if (socket_send_with(ours, (struct bytes){"", 1}, &far, 1, 0) < 0)
        give_up("connect to HAProxy");
    close(far);
    return near;
}

/* It faces the network, and needs no privilege. A user namespace may have no user but root. */
static void leave_root(void)
{
    if (geteuid() != 0)
        return;
    const struct passwd *nobody = getpwnam("nobody");
    if (setgroups(0, NULL) == 0 && setgid(nobody ? nobody->pw_gid : NOBODY) == 0)
        (void)!setuid(nobody ? nobody->pw_uid : NOBODY);
}

static _Noreturn void become_haproxy(const char *program, int config, int output, int parent)
{
    dup2(output, STDOUT_FILENO);
    dup2(output, STDERR_FILENO);
    struct rlimit files;
    getrlimit(RLIMIT_NOFILE, &files);
    files.rlim_cur = files.rlim_max =
        files.rlim_max < MOST_DESCRIPTORS ? files.rlim_max : MOST_DESCRIPTORS;
    setrlimit(RLIMIT_NOFILE, &files);
    sigset_t none;
    sigemptyset(&none);
    sigprocmask(SIG_SETMASK, &none, NULL);
    /* `nobody` may be unable to reach its directory. */
    int file = open(program, O_PATH);
    leave_root();
    /* Unsteered, it would send requests to processes that are being stopped. */
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    if (getppid() != parent)
        _exit(EXIT_FAILURE);
    struct fd_path path = fd_path(config);
    char *argv[] = {"haproxy", "-db", "-f", path.text, NULL};
    /* Coppice's environment may hold secrets, which any process of `nobody` could then read. */
    char *envp[] = {"PATH=" DEFAULT_SEARCH_PATH, NULL};
    execve(program, argv, envp);
    if (errno == EACCES)
        fexecve(file, argv, envp);
    fprintf(stderr, "cannot run %s: %s; install HAProxy, as with `apt install haproxy`\n", program,
            strerror(errno));
    _exit(EXIT_FAILURE);
}

static void ask(struct haproxy *haproxy, struct buf *answer, const char *format, ...)
    PRINTF_LIKE(3, 4);

/* Our ends of the doors and of the plug stay open for good. */
void haproxy_start(struct haproxy *haproxy, const struct haproxy_setup *setup)
{
    static const char request[] = "GET / HTTP/1.1\r\nHost: lobby\r\n\r\n";
    struct doors doors;
    *haproxy = (struct haproxy){.admin = connect_through(&doors.admin)};
    int plug = connect_through(&doors.plug), output[2], parent = getpid();
    make_pair(&doors.lobby);
    int config = memfd_create("haproxy.cfg", 0);
    if (config < 0 || socketpair(AF_UNIX, SOCK_STREAM, 0, doors.again) < 0 ||
        pipe2(output, O_CLOEXEC) < 0 || write(plug, request, strlen(request)) < 0)
        give_up("prepare for HAProxy");
    write_config(config, setup, doors);

    haproxy->pid = fork();
    if (haproxy->pid < 0)
        give_up("start HAProxy");
    if (!haproxy->pid)
        become_haproxy(setup->program, config, output[1], parent);
    const int theirs[] = {doors.admin,    doors.plug, doors.lobby, doors.again[0],
                          doors.again[1], config,     output[1],   setup->listener};
    for (size_t i = 0; i < COUNT_OF(theirs); i++)
        close(theirs[i]);
    haproxy->output = output[0];
    struct buf answer = {0};
    ask(haproxy, &answer, "prompt");
    buf_free(&answer);
}

/* ---- Its end ---- */

static void signal_it(const struct haproxy *haproxy, int signal)
{
    if (haproxy->pid > 1)
        kill(haproxy->pid, signal);
}

void haproxy_wind_down(const struct haproxy *haproxy)
{
    signal_it(haproxy, SIGUSR1);
}

static int kill_and_reap(struct haproxy *haproxy)
{
    int status = 0;
    signal_it(haproxy, SIGKILL);
    waitpid(haproxy->pid, &status, 0);
    haproxy->pid = 0;
    return status;
}

void haproxy_kill(struct haproxy *haproxy)
{
    kill_and_reap(haproxy);
    buf_free(&haproxy->said);
}

static bool read_more(int fd, struct buf *into)
{
    enum { READ_BYTES = 16 << 10 };
    return read_some(fd, READ_BYTES, into) > 0;
}

/* `complaint` is null if it ended by itself. It narrates every change, which is left out. */
static _Noreturn void report_end(struct haproxy *haproxy, const char *complaint)
{
    int status = kill_and_reap(haproxy);
    while (read_more(haproxy->output, &haproxy->said))
        continue;
    char *rest = (char *)buf_text(&haproxy->said);
    bool has_explained = false;
    for (const char *line; (line = strsep(&rest, "\n"));) {
        if (*line && !strstr(line, "[WARNING]") && !strstr(line, "[NOTICE]") && *line != ' ')
            has_explained = fprintf(stderr, "%s\n", line) > 0;
    }
    if (complaint)
        fprintf(stderr, "HAProxy %s\n", complaint);
    else if (WIFSIGNALED(status))
        fprintf(stderr, "HAProxy was killed by SIG%s\n", signal_name(WTERMSIG(status)));
    else if (!has_explained)
        fprintf(stderr, "HAProxy exited with code %d\n", WEXITSTATUS(status));
    _exit(EXIT_FAILURE);
}

void haproxy_hear(struct haproxy *haproxy)
{
    struct buf *said = &haproxy->said;
    if (!read_more(haproxy->output, said))
        report_end(haproxy, NULL);
    const char *end =
        said->length > OUTPUT_KEPT ? memrchr(said->data, '\n', said->length - OUTPUT_KEPT) : NULL;
    if (end)
        buf_consume(said, (size_t)(end + 1 - said->data));
}

/* ---- Commands ---- */

static bool ends_in_prompt(const struct buf *answer)
{
    return answer->length >= 3 && !memcmp(answer->data + answer->length - 3, "\n> ", 3);
}

static void ask(struct haproxy *haproxy, struct buf *answer, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    buf_clear(answer);
    buf_vprintf(answer, format, arguments);
    va_end(arguments);
    buf_putc(answer, '\n');
    send(haproxy->admin, answer->data, answer->length, MSG_NOSIGNAL);
    buf_clear(answer);
    for (int silence = 0; !ends_in_prompt(answer);) {
        struct pollfd fds[] = {{haproxy->admin, POLLIN, 0}, {haproxy->output, POLLIN, 0}};
        if (poll(fds, COUNT_OF(fds), 1000) == 0 && ++silence == SECONDS_TO_ANSWER)
            report_end(haproxy, "stopped answering");
        if (fds[1].revents)
            haproxy_hear(haproxy);
        else if (fds[0].revents && !read_more(haproxy->admin, answer))
            report_end(haproxy, NULL);
    }
}

static int by_launch(const void *a, const void *b)
{
    uint64_t left = ((const struct server_load *)a)->launch;
    uint64_t right = ((const struct server_load *)b)->launch;
    return (left > right) - (left < right);
}

const struct server_load *haproxy_find(const struct haproxy_load *load, uint64_t launch)
{
    if (!load->servers.count)
        return NULL;
    return bsearch(&(struct server_load){.launch = launch}, load->servers.items,
                   load->servers.count, sizeof *load->servers.items, by_launch);
}

static void read_row(char *row, struct haproxy_load *load)
{
    const char *cells[COLUMNS];
    uint64_t numbers[COLUMNS];
    for (size_t i = 0; i < COLUMNS; i++) {
        if (!(cells[i] = strsep(&row, ",")))
            return;
        numbers[i] = strtoull(cells[i], NULL, 10);
    }
    if (!strcmp(cells[PROXY], "public")) {
        load->connections = numbers[CURRENT];
    } else if (strcmp(cells[PROXY], "servers") != 0) {
        return;
    } else if (!strcmp(cells[SERVER], "lobby")) {
        load->can_queue = numbers[CURRENT];
    } else if (!strcmp(cells[SERVER], "BACKEND")) {
        load->waiting = numbers[QUEUED];
        load->total = numbers[TOTAL] - load->can_queue;
        load->failed = numbers[ERRORS];
    } else if (numbers[SERVER]) {
        load->active += numbers[CURRENT];
        VEC_PUSH(&load->servers,
                 (struct server_load){numbers[SERVER], numbers[CURRENT], numbers[TOTAL],
                                      .is_open = !strstr(cells[STATUS], "MAINT")});
    }
}

void haproxy_measure(struct haproxy *haproxy, struct haproxy_load *load)
{
    struct buf answer = {0};
    ask(haproxy, &answer, "show stat");
    VEC_FREE(&load->servers);
    *load = (struct haproxy_load){0};
    char *rest = (char *)buf_text(&answer);
    for (char *row; (row = strsep(&rest, "\n"));)
        read_row(row, load);
    if (load->servers.count)
        qsort(load->servers.items, load->servers.count, sizeof *load->servers.items, by_launch);
    buf_free(&answer);
}

static bool is_refused(const void *address, socklen_t size)
{
    int fd = socket(((const struct sockaddr *)address)->sa_family, SOCK_STREAM | SOCK_CLOEXEC, 0);
    if (fd < 0)
        return true;
    setsockopt(fd, SOL_SOCKET, SO_SNDTIMEO, &(struct timeval){.tv_usec = 100000},
               sizeof(struct timeval));
    bool has_failed = connect(fd, address, size) < 0 && errno != EINPROGRESS;
    close(fd);
    return has_failed;
}

/* A server that listens on `localhost` may have taken IPv6 alone. */
static const char *find_host(uint16_t port)
{
    struct sockaddr_in four = {AF_INET, htons(port), {htonl(INADDR_LOOPBACK)}, {0}};
    struct sockaddr_in6 six = {AF_INET6, htons(port), .sin6_addr = IN6ADDR_LOOPBACK_INIT};
    return is_refused(&four, sizeof four) && !is_refused(&six, sizeof six) ? "[::1]" : "127.0.0.1";
}

/*
 * Idle connections are kept, but for less time than servers keep theirs: gunicorn's is 2 s. One
 * that refuses a connection is passed over from that moment, until HAProxy's check finds it
 * listening.
 */
void haproxy_add(struct haproxy *haproxy, uint64_t launch, uint16_t port)
{
    struct buf answer = {0};
    ask(haproxy, &answer,
        "add server servers/%" PRIu64 " %s:%u pool-max-conn -1 pool-purge-delay 500ms "
        "check observe layer4 error-limit 1 on-error mark-down inter 24h fastinter 100ms downinter "
        "100ms rise 1",
        launch, find_host(port), port);
    if (!strstr(buf_text(&answer), "New server registered")) {
        fprintf(stderr, "%.*s\n", (int)strcspn(answer.data, "\n"), answer.data);
        report_end(haproxy, "could not add a server; `port` needs version 2.6 or later");
    }
    ask(haproxy, &answer, "enable health servers/%" PRIu64, launch);
    buf_free(&answer);
}

static void order(struct haproxy *haproxy, const char *verb, uint64_t launch)
{
    struct buf answer = {0};
    ask(haproxy, &answer, "%s server servers/%" PRIu64, verb, launch);
    buf_free(&answer);
}

void haproxy_set_open(struct haproxy *haproxy, uint64_t launch, bool is_open)
{
    order(haproxy, is_open ? "enable" : "disable", launch);
}

void haproxy_remove(struct haproxy *haproxy, uint64_t launch)
{
    order(haproxy, "del", launch);
}
