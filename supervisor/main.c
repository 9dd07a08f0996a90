#include <errno.h>
#include <getopt.h>
#include <stdio.h>
#include <string.h>
#include <sys/prctl.h>
#include <unistd.h>

#include "daemon/check.h"
#include "daemon/log/notice.h"
#include "daemon/startup.h"
#include "keeper/keeper.h"
#include "keeper/relay.h"
#include "os/inherit.h"
#include "spec/load.h"

static const char usage[] =
    "Usage: coppice [OPTION]... [FILE]\n"
    "       coppice check [OPTION]... [FILE]\n"
    "\n"
    "Runs the supervision tree in FILE, by default ./" DEFAULT_CONFIG_PATH ", in the foreground.\n"
    "`coppice check` validates FILE and starts nothing. `coppicectl` controls a running tree.\n"
    "\n"
    "  -s, --socket PATH     where the control socket is\n"
    "      --format FORMAT   " FORMAT_CHOICES "; by default, as FILE looks\n"
    "  -m, --formation LIST  how many of each line of a Procfile, as in web=2,worker=3\n"
    "  -h, --help            show this text\n"
    "  -V, --version         show the version\n"
    "\n"
    "SIGTERM and SIGINT stop the tree in order, and a second SIGINT kills it. SIGHUP reloads\n"
    "the file. SIGUSR1 reopens the logs.\n"
    "\n"
    "The exit status is 0 after an orderly stop, 1 if the root group gave up, 2 if the tree\n"
    "could not be started, or else that of a critical worker.\n";

static const struct option options[] = {
    {"socket", required_argument, NULL, 's'},    {"format", required_argument, NULL, 'f'},
    {"formation", required_argument, NULL, 'm'}, {"help", no_argument, NULL, 'h'},
    {"version", no_argument, NULL, 'V'},         {0},
};

static int misuse(void)
{
    fputs("Try `coppice --help`.\n", stderr);
    return EXIT_NOT_STARTED;
}

int main(int argc, char **argv)
{
    open_standard_descriptors();
    if (argc > 1 && strcmp(argv[1], "check") == 0)
        return check_main(argc - 1, argv + 1);

    const char *socket = NULL;
    struct dialect dialect = {0};
    for (int option; (option = getopt_long(argc, argv, "s:m:hV", options, NULL)) != -1;) {
        switch (option) {
        case 's':
            socket = optarg;
            break;
        case 'f':
            if (format_from_name(optarg, &dialect.format))
                break;
            notice("--format takes " FORMAT_CHOICES);
            return misuse();
        case 'm':
            dialect.formation = optarg;
            break;
        case 'h':
            fputs(usage, stdout);
            return 0;
        case 'V':
            puts("coppice " COPPICE_VERSION);
            return 0;
        default:
            return misuse();
        }
    }
    if (argc - optind > 1) {
        notice("expected one file, but \"%s\" is followed by \"%s\"", argv[optind],
               argv[optind + 1]);
        hint_at_use(argv[optind]);
        return misuse();
    }

    const char *relay = getenv(RELAY_VARIABLE);
    if (!relay)
        return keeper_run(argv);
    int relay_fd = (int)strtol(relay, NULL, 10);
    unsetenv(RELAY_VARIABLE);
    /* One that is run from a descriptor would be named after its number. */
    prctl(PR_SET_NAME, program_invocation_short_name);
    return supervise(relay_fd, (struct start_options){argv[optind], socket, dialect});
}
