/* coppice-web: its command line, and its life as a worker. */
#include <err.h>
#include <errno.h>
#include <getopt.h>
#include <limits.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "base/announce.h"
#include "web/address.h"
#include "web/server.h"
#include "wire/client.h"

#define DEFAULT_ADDRESS "127.0.0.1:9180"
#define TOKEN_VARIABLE "COPPICE_WEB_TOKEN"

static const char usage[] =
    "Usage: coppice-web [OPTION...]\n"
    "Serves a live, read-only page about a Coppice tree, and /metrics and /healthz.\n"
    "\n"
    "  -l, --listen [HOST:]PORT  where to listen (" DEFAULT_ADDRESS "); beyond loopback,\n"
    "                            it needs a token\n"
    "      --token-file FILE     the token that requests must carry ($" TOKEN_VARIABLE ")\n"
    "      --host NAME           a further name to answer to, such as a proxy's; repeats\n"
    "  -c, --config FILE         show that file's tree, and not the one that it runs in\n"
    "  -s, --socket PATH         show the tree at that control socket\n"
    "  -h, --help\n"
    "      --version\n"
    "\n"
    "To run it in a tree:\n"
    "  [worker:dashboard]\n"
    "  command = coppice-web\n"
    "  ready = notify\n";

struct settings {
    const char *listen, *token_file;
    const char *answer; /* to --help or --version, which end the program */
    struct server server;
    char machine_name[HOST_NAME_MAX + 1];
};

/* These return false after saying what is wrong. */

static bool add_host(struct gate *gate, const char *name)
{
    bool is_name = *name && !strpbrk(name, ":/*, ");
    if (is_name)
        VEC_PUSH(&gate->hosts, name);
    else
        warnx("--host %s: give one name alone, such as status.example.org", name);
    return is_name;
}

static bool parse(int argc, char **argv, struct settings *settings)
{
    static const struct option options[] = {
        {"listen", required_argument, NULL, 'l'}, {"token-file", required_argument, NULL, 'T'},
        {"host", required_argument, NULL, 'H'},   {"config", required_argument, NULL, 'c'},
        {"socket", required_argument, NULL, 's'}, {"help", no_argument, NULL, 'h'},
        {"version", no_argument, NULL, 'V'},      {0},
    };
    for (int code; (code = getopt_long(argc, argv, "l:c:s:h", options, NULL)) != -1;) {
        if (code == 'l')
            settings->listen = optarg;
        else if (code == 'T')
            settings->token_file = optarg;
        else if (code == 'c')
            settings->server.tree.config = optarg;
        else if (code == 's')
            settings->server.tree.socket = optarg;
        else if (code == 'h' || code == 'V')
            settings->answer = code == 'h' ? usage : "coppice-web " COPPICE_VERSION "\n";
        else if (code != 'H' || !add_host(&settings->server.gate, optarg))
            return false;
    }
    if (optind < argc)
        warnx("unexpected argument \"%s\"", argv[optind]);
    return optind == argc;
}

static bool load_token(struct settings *settings)
{
    struct gate *gate = &settings->server.gate;
    struct buf error = {0};
    const char *file = settings->token_file, *text = getenv(TOKEN_VARIABLE);
    bool is_fine =
        file ? gate_read_token(gate, file, &error) : !text || gate_set_token(gate, text, &error);
    if (!is_fine)
        warnx("%s: %s", file ? file : "$" TOKEN_VARIABLE, buf_text(&error));
    buf_free(&error);
    return is_fine;
}

static bool settle_access(struct settings *settings, struct address *address)
{
    struct gate *gate = &settings->server.gate;
    if (!address_parse(address, settings->listen)) {
        warnx("--listen %s: give PORT or HOST:PORT, with a HOST such as 127.0.0.1, [::1] or "
              "0.0.0.0",
              settings->listen);
        return false;
    }
    if (!load_token(settings))
        return false;
    gate->is_exposed = !address_is_loopback(address);
    if (gate->is_exposed && !*gate->token) {
        warnx("--listen %s would show workers' logs to other machines, so it needs a token; give "
              "--token-file FILE or $" TOKEN_VARIABLE,
              settings->listen);
        return false;
    }
    if (gate->is_exposed && gethostname(settings->machine_name, HOST_NAME_MAX) == 0)
        VEC_PUSH(&gate->hosts, settings->machine_name);
    return true;
}

/* A tree that is not there yet may come, but one that is barred or ambiguous will stay so. */
static bool may_reach(const struct wire_target *tree)
{
    struct client daemon = {0};
    int fd = daemon.fd = wire_connect(tree, &daemon.error);
    bool is_hopeless = fd == -EACCES || fd == -EPERM || fd == -ENOTUNIQ;
    if (fd < 0)
        warnx("%s%s", buf_text(&daemon.error), is_hopeless ? "" : "; serving anyway");
    client_close(&daemon);
    return !is_hopeless;
}

static enum outcome serve(struct server *server, struct address *address)
{
    /* Blocked before there are threads, so that they all inherit that. */
    sigset_t stops;
    sigemptyset(&stops);
    sigaddset(&stops, SIGTERM);
    sigaddset(&stops, SIGINT);
    sigprocmask(SIG_BLOCK, &stops, NULL);
    signal(SIGPIPE, SIG_IGN);
    json_object_seed(0);

    int listener = address_listen(address);
    char *place = address_text(address);
    bool is_serving = listener >= 0 && server_start(server, listener);
    if (is_serving) {
        printf("serving http://%s/%s\n", place, *server->gate.token ? ", with a token" : "");
        fflush(stdout);
        char *news = xasprintf("STATUS=http://%s/\nREADY=1", place);
        announce(news);
        free(news);
        sigwait(&stops, &(int){0});
        server_stop(server);
    } else {
        warnx("cannot listen on %s: %s; choose another address with --listen", place,
              strerror(listener < 0 ? -listener : errno));
    }
    free(place);
    return is_serving ? OUTCOME_DONE : OUTCOME_FAILED;
}

static enum outcome run(int argc, char **argv, struct settings *settings)
{
    if (!parse(argc, argv, settings)) {
        warnx("`coppice-web --help` lists the options");
        return OUTCOME_USAGE;
    }
    if (settings->answer) {
        fputs(settings->answer, stdout);
        return OUTCOME_DONE;
    }
    struct address address;
    if (!settle_access(settings, &address))
        return OUTCOME_USAGE;
    if (!may_reach(&settings->server.tree))
        return OUTCOME_NO_DAEMON;
    return serve(&settings->server, &address);
}

int main(int argc, char **argv)
{
    struct settings settings = {.listen = DEFAULT_ADDRESS, .server.tree.only_reads = true};
    enum outcome outcome = run(argc, argv, &settings);
    VEC_FREE(&settings.server.gate.hosts);
    return (int)outcome;
}
