#include "front/front.h"

#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/signalfd.h>
#include <unistd.h>

#include "base/announce.h"
#include "front/haproxy.h"
#include "wire/client.h"

enum {
    PUBLIC_FD = 3,
    /* HAProxy tells nothing unasked. It is asked this often, by what may be waiting on the answer.
     */
    PAUSE_DRAINING_MS = 10,
    PAUSE_BUSY_MS = 50,
    PAUSE_QUIET_MS = 500,
    /* At a stop, an idle connection has this long to send one more request and be told to close. */
    LINGER_MS = 1000,
};

struct front {
    const char *name, *socket;
    struct haproxy haproxy;
    struct haproxy_load load;
    struct client orders, reports; /* a connection has one request at a time */
    json_t *wanted;                /* the supervisor's last list of processes, by launch; or null */
    json_t *reported;              /* null: the next report goes out even if it is no news */
    bool awaits_receipt, is_ready;
    uint64_t stopped_at;
};

/* ---- HAProxy ---- */

static uint64_t launch_of(const json_t *process)
{
    return (uint64_t)reply_number(process, "launch");
}

static bool wants_open(const json_t *process)
{
    return reply_flag(process, "open");
}

/* Returns whether it opened any. */
static bool open_servers(struct front *front, bool *is_wanted)
{
    bool has_acted = false;
    for (size_t i = 0; i < json_array_size(front->wanted); i++) {
        const json_t *process = json_array_get(front->wanted, i);
        const struct server_load *server = haproxy_find(&front->load, launch_of(process));
        if (!wants_open(process))
            continue;
        if (server)
            is_wanted[server - front->load.servers.items] = true;
        else
            haproxy_add(&front->haproxy, launch_of(process),
                        (uint16_t)reply_number(process, "port"));
        if (!server || !server->is_open) {
            haproxy_set_open(&front->haproxy, launch_of(process), true);
            has_acted = true;
        }
    }
    return has_acted;
}

/* HAProxy's own list is the only record of what has been done. */
static void steer(struct front *front)
{
    haproxy_measure(&front->haproxy, &front->load);
    if (!front->wanted || !front->load.can_queue)
        return;
    bool *is_wanted = xcalloc(front->load.servers.count + 1, sizeof *is_wanted);
    bool has_acted = open_servers(front, is_wanted);
    VEC_EACH (server, &front->load.servers) {
        if (is_wanted[server - front->load.servers.items])
            continue;
        has_acted |= server->is_open;
        if (server->is_open)
            haproxy_set_open(&front->haproxy, server->launch, false);
        else if (!server->active)
            haproxy_remove(&front->haproxy, server->launch);
    }
    free(is_wanted);
    if (has_acted)
        haproxy_measure(&front->haproxy, &front->load);
}

static bool has_open_server(const struct haproxy_load *load)
{
    VEC_EACH (server, &load->servers)
        if (server->is_open)
            return true;
    return false;
}

static int pause_ms(const struct front *front, bool was_busy)
{
    VEC_EACH (server, &front->load.servers)
        if (!server->is_open && server->active)
            return PAUSE_DRAINING_MS;
    if (!front->is_ready || front->stopped_at)
        return PAUSE_DRAINING_MS;
    return was_busy || front->orders.fd < 0 || !has_open_server(&front->load) ? PAUSE_BUSY_MS
                                                                              : PAUSE_QUIET_MS;
}

static bool has_finished(const struct front *front)
{
    const struct haproxy_load *load = &front->load;
    if (!front->stopped_at || load->active)
        return false;
    return load->connections <= load->waiting || monotonic_ms() - front->stopped_at > LINGER_MS;
}

/* ---- The supervisor ---- */

static void hang_up(struct front *front)
{
    client_close(&front->orders);
    client_close(&front->reports);
    front->awaits_receipt = false;
}

static void dial(struct front *front)
{
    front->orders.fd = wire_dial(front->socket, false);
    front->reports.fd = wire_dial(front->socket, false);
    if (front->orders.fd < 0 || front->reports.fd < 0)
        hang_up(front);
    else
        client_send(&front->orders, json_pack("{ss ss}", "verb", "front", "name", front->name));
}

/* False if the connection is of no more use. */
static bool take_replies(struct front *front, struct client *client)
{
    while (client_has_reply(client)) {
        json_t *reply = NULL;
        enum reply_kind kind = client_receive(client, &reply);
        if (kind == REPLY_ITEM && item_is(reply, "processes")) {
            json_decref(front->wanted);
            json_decref(front->reported);
            front->wanted = json_incref(json_object_get(reply, "processes"));
            front->reported = NULL;
        }
        bool is_receipt =
            kind == REPLY_RESULT && client == &front->reports && !reply_number(reply, "code");
        json_decref(reply);
        if (is_receipt)
            front->awaits_receipt = false;
        else if (kind != REPLY_ITEM)
            return false;
    }
    return !client->has_ended && !client->is_deaf;
}

/* Rows are arrays, so that those of the largest pool fit in one request. */
static json_t *compose_report(const struct front *front)
{
    const struct haproxy_load *load = &front->load;
    json_t *rows = json_array();
    for (size_t i = 0; i < json_array_size(front->wanted); i++) {
        const json_t *process = json_array_get(front->wanted, i);
        const struct server_load *found = haproxy_find(load, launch_of(process));
        struct server_load server = found ? *found : (struct server_load){0};
        bool is_drained = reply_flag(process, "ending") && !server.active;
        json_array_append_new(rows, json_pack("[IIIb]", (json_int_t)launch_of(process),
                                              (json_int_t)server.active, (json_int_t)server.total,
                                              is_drained));
    }
    return json_pack("{ss ss si sI sI sI sI so}", "verb", "front-load", "name", front->name, "pid",
                     getpid(), "active", (json_int_t)load->active, "waiting",
                     (json_int_t)load->waiting, "total", (json_int_t)load->total, "failed",
                     (json_int_t)load->failed, "processes", rows);
}

static void report(struct front *front)
{
    if (front->reports.fd < 0 || front->awaits_receipt || !front->is_ready)
        return;
    json_t *news = compose_report(front);
    if (!json_equal(news, front->reported)) {
        client_send(&front->reports, json_incref(news));
        front->awaits_receipt = true;
    }
    json_decref(front->reported);
    front->reported = news;
}

/* ---- The loop ---- */

/* `coppicectl signal all HUP` is meant for servers, and must not end their front. */
static int open_stop_signals(void)
{
    static const int blocked[] = {SIGTERM, SIGINT, SIGHUP, SIGUSR1, SIGUSR2};
    sigset_t set;
    sigemptyset(&set);
    for (size_t i = 0; i < COUNT_OF(blocked); i++)
        sigaddset(&set, blocked[i]);
    sigprocmask(SIG_BLOCK, &set, NULL);
    sigemptyset(&set);
    sigaddset(&set, SIGTERM);
    sigaddset(&set, SIGINT);
    return signalfd(-1, &set, SFD_CLOEXEC);
}

static void wait_for_news(struct front *front, int signals, int timeout_ms)
{
    struct pollfd fds[6] = {{front->stopped_at ? -1 : signals, POLLIN, 0},
                            {front->haproxy.output, POLLIN, 0}};
    client_watch(&front->orders, true, fds + 2);
    client_watch(&front->reports, true, fds + 4);
    poll(fds, COUNT_OF(fds), timeout_ms);
    if (fds[0].revents) {
        front->stopped_at = monotonic_ms();
        haproxy_wind_down(&front->haproxy);
    }
    if (fds[1].revents)
        haproxy_hear(&front->haproxy);
    client_handle(&front->orders, fds + 2);
    client_handle(&front->reports, fds + 4);
    if (!take_replies(front, &front->orders) || !take_replies(front, &front->reports))
        hang_up(front);
}

static void run(struct front *front, int signals)
{
    for (uint64_t looked_at = 0, busy_at = 0; !has_finished(front);) {
        uint64_t now = monotonic_ms(), total = front->load.total;
        uint64_t due = looked_at + (uint64_t)pause_ms(front, now - busy_at < PAUSE_QUIET_MS);
        bool has_orders =
            front->is_ready && !front->reported && front->reports.fd >= 0 && !front->awaits_receipt;
        if (now < due && !has_orders) {
            wait_for_news(front, signals, (int)(due - now));
            continue;
        }
        looked_at = now;
        if (front->orders.fd < 0)
            dial(front);
        steer(front);
        if (front->load.total != total || front->load.active)
            busy_at = now;
        if (!front->is_ready && front->wanted && front->load.can_queue) {
            front->is_ready = true;
            announce("READY=1");
        }
        report(front);
        wait_for_news(front, signals, 0);
    }
}

int front_main(int argc, char **argv)
{
    struct front front = {.socket = getenv("COPPICE_SOCKET"), .orders.fd = -1, .reports.fd = -1};
    if (argc != 5 || !front.socket) {
        fputs("`port` needs the control socket; set `socket` to a path that can be written\n",
              stderr);
        return EXIT_FAILURE;
    }
    prctl(PR_SET_NAME, argv[0]);
    front.name = argv[1];
    int signals = open_stop_signals();
    haproxy_start(&front.haproxy, &(struct haproxy_setup){.is_tcp = !strcmp(argv[2], "tcp"),
                                                          .wait_ms = strtoull(argv[3], NULL, 10),
                                                          .program = argv[4],
                                                          .listener = PUBLIC_FD});
    run(&front, signals);
    haproxy_kill(&front.haproxy);
    hang_up(&front);
    VEC_FREE(&front.load.servers);
    json_decref(front.wanted);
    json_decref(front.reported);
    return EXIT_SUCCESS;
}
