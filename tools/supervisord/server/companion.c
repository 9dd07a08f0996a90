/* coppice-rpc: the companion of a tree that runs a supervisord file. See wire/companion.h. */
#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <sys/prctl.h>
#include <sys/signalfd.h>
#include <unistd.h>

#include "base/fd.h"
#include "os/logfile.h"
#include "os/pid_file.h"
#include "supervisord/logs.h"
#include "supervisord/server/http.h"
#include "supervisord/server/main_log.h"
#include "supervisord/server/output.h"
#include "wire/companion.h"

enum { EXIT_NOT_READY = 2, LAST_TURNS = 4 };

struct companion {
    struct site *site;
    struct observer observer;
    struct servers *servers;
    struct listeners *listeners;
    struct outputs outputs;
    char *pid_file; /* the one that it wrote */
    int signals;
    bool has_new_config;
};

/* ---- What the site tells ---- */

static void on_notice(void *context, enum notice_type type, struct bytes payload)
{
    listeners_raise(((struct companion *)context)->listeners, type, payload);
}

static void on_log(void *context, enum level level, const char *text)
{
    main_log_write(((struct companion *)context)->site, level, text);
}

static void on_config(void *context)
{
    struct companion *companion = context;
    listeners_follow_config(companion->listeners);
    companion->has_new_config = true;
}

static void on_output(void *context, const struct process *process, const json_t *item)
{
    struct companion *companion = context;
    if (reply_number(item, "dropped_lines"))
        site_log(companion->site, LEVEL_ERROR,
                 "%lld lines of output came too fast to become events",
                 (long long)reply_number(item, "dropped_lines"));
    outputs_hear(&companion->outputs, companion->listeners, process, item);
}

static void on_launch(void *context, const struct process *process)
{
    struct companion *companion = context;
    outputs_forget(&companion->outputs, process);
    listeners_follow_launch(companion->listeners, process);
}

/* ---- Files ---- */

static void remove_pid_file(struct companion *companion)
{
    if (companion->pid_file)
        pid_file_remove(companion->pid_file, companion->site->pid);
    free(companion->pid_file);
    companion->pid_file = NULL;
}

/* supervisord too carries on without one. */
static void write_pid_file(struct companion *companion)
{
    const struct site *site = companion->site;
    char *path = record_text(&site->config->daemon, "pidfile");
    if (path && companion->pid_file && !strcmp(path, companion->pid_file)) {
        free(path);
        return;
    }
    remove_pid_file(companion);
    int fd = path ? log_open(site, path, O_WRONLY | O_CREAT | O_TRUNC) : -1;
    if (fd >= 0) {
        dprintf(fd, "%d\n", site->pid);
        close(fd);
        companion->pid_file = path;
        return;
    }
    /* Such as /dev/null, which is how a file asks for none. */
    if (path && errno != EINVAL) {
        char *text = xasprintf("could not write pidfile %s: %s", path, logfile_explain(errno));
        main_log_write(site, LEVEL_CRITICAL, text);
        free(text);
    }
    free(path);
}

static struct config *read_manifest(void)
{
    struct buf text = {0};
    read_up_to(COMPANION_MANIFEST_FD, SIZE_MAX, &text);
    close(COMPANION_MANIFEST_FD);
    struct config *config = config_parse(bytes_in(&text));
    buf_free(&text);
    return config;
}

/* ---- The loop ---- */

/* Only the end of the tree ends it, even if `pkill coppice` reaches it first. */
static int open_signals(void)
{
    static const int ignored[] = {SIGTERM, SIGINT, SIGQUIT, SIGUSR1, SIGPIPE, SIGXFSZ, SIGTTOU};
    for (size_t i = 0; i < COUNT_OF(ignored); i++)
        signal(ignored[i], SIG_IGN);
    sigset_t heard;
    sigemptyset(&heard);
    sigaddset(&heard, SIGHUP);
    sigaddset(&heard, SIGUSR2);
    sigprocmask(SIG_BLOCK, &heard, NULL);
    return signalfd(-1, &heard, SFD_CLOEXEC | SFD_NONBLOCK);
}

static void heed_signal(struct site *site, int number)
{
    struct buf error = {0};
    if (!record_number(&site->config->daemon, "is_stand_in"))
        return;
    if (number == SIGUSR2) {
        site_log(site, LEVEL_INFO, "received SIGUSR2 indicating log reopen request");
    } else if (site->mood != MOOD_RUNNING) {
        site_log(site, LEVEL_WARN,
                 "ignored SIGHUP indicating restart request (shutdown in progress)");
    } else {
        site_log(site, LEVEL_WARN, "received SIGHUP indicating restart request");
        if (!site_restart(site, &error))
            site_log(site, LEVEL_CRITICAL, "not restarting: %s", buf_text(&error));
    }
    buf_free(&error);
}

static void follow_config(struct companion *companion)
{
    struct buf error = {0};
    companion->has_new_config = false;
    if (!servers_follow_config(companion->servers, &error))
        site_log(companion->site, LEVEL_CRITICAL, "%s", buf_text(&error));
    write_pid_file(companion);
    buf_free(&error);
}

static void take_turn(struct companion *companion, struct polling *polling)
{
    struct site *site = companion->site;
    polling->fds.count = 0;
    polling->timeout_ms = site_timeout(site);
    polling_add(polling, companion->signals, POLLIN);
    polling_add(polling, site->feed.fd, POLLIN);
    listeners_prepare(companion->listeners, polling);
    if (site_can_answer(site))
        servers_prepare(companion->servers, polling);
    poll(polling->fds.items, polling->fds.count, polling->timeout_ms);

    struct signalfd_siginfo info;
    if (polling->fds.items[0].revents &&
        read(companion->signals, &info, sizeof info) == sizeof info)
        heed_signal(site, (int)info.ssi_signo);
    site_advance(site);
    if (companion->has_new_config)
        follow_config(companion);
    if (site_can_answer(site))
        servers_advance(companion->servers);
    listeners_advance(companion->listeners);
}

/* `coppice FILE` needs no log of supervisord's, so there it is only a warning. */
static bool get_ready(struct companion *companion)
{
    struct buf error = {0};
    if (!main_log_check(companion->site, &error) &&
        !record_number(&companion->site->config->daemon, "is_stand_in")) {
        dprintf(STDERR_FILENO, "coppice: warning: %s\n", buf_text(&error));
        buf_clear(&error);
    }
    bool is_ready = !error.length && servers_follow_config(companion->servers, &error);
    if (is_ready)
        write_pid_file(companion);
    char *report = xasprintf("%.2000s", is_ready ? COMPANION_READY : buf_text(&error));
    dprintf(COMPANION_REPORT_FD, "%s", report);
    free(report);
    close(COMPANION_REPORT_FD);
    buf_free(&error);
    return is_ready;
}

static int explain(const char *option)
{
    bool wants_help = !strcmp(option, "--help") || !strcmp(option, "-h");
    if (!strcmp(option, "--version")) {
        puts(COMPANION_PROGRAM " " COPPICE_VERSION);
        return EXIT_SUCCESS;
    }
    fputs(
        "Usage: " COMPANION_PROGRAM " --help | --version\n"
        "\n"
        "Serves XML-RPC and event listeners for a supervisord file. Coppice starts it by itself.\n",
        wants_help ? stdout : stderr);
    return wants_help ? EXIT_SUCCESS : EXIT_NOT_READY;
}

int companion_main(int argc, char **argv)
{
    struct config *config =
        argc == 4 && !strcmp(argv[1], COMPANION_OPTION) ? read_manifest() : NULL;
    if (!config)
        return explain(argc == 2 ? argv[1] : "");
    prctl(PR_SET_NAME, COMPANION_PROGRAM);
    struct companion companion = {
        .site = site_make(&(struct wire_target){.socket = argv[2]}, COMPANION_FEED_FD, config),
        .observer = {&companion, on_notice, on_log, on_config, on_output, on_launch},
        .signals = open_signals(),
    };
    companion.site->observer = &companion.observer;
    companion.site->pid = (int)strtol(argv[3], NULL, 10);
    companion.servers = servers_open(companion.site);
    companion.listeners = listeners_open(companion.site);

    struct polling polling = {0};
    bool is_ready = get_ready(&companion);
    while (is_ready && !companion.site->has_ended)
        take_turn(&companion, &polling);
    /* For the answers to calls that the end has cut short. */
    for (int i = 0; is_ready && i < LAST_TURNS; i++)
        servers_advance(companion.servers);

    VEC_FREE(&polling.fds);
    servers_close(companion.servers);
    remove_pid_file(&companion);
    listeners_close(companion.listeners);
    outputs_free(&companion.outputs);
    site_close(companion.site);
    return is_ready ? EXIT_SUCCESS : EXIT_NOT_READY;
}
