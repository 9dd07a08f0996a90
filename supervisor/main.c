#include <getopt.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "daemon/check.h"
#include "daemon/log/notice.h"
#include "daemon/startup.h"
#include "front/front.h"
#include "keeper/keeper.h"
#include "os/inherit.h"
#include "spec/files.h"
#include "spec/load.h"
#include "wire/companion.h"
#include "wire/nearby.h"

static const char usage[] =
    "Usage: coppice [OPTION]... [FILE]\n"
    "       coppice check [OPTION]... [FILE]\n"
    "\n"
    "Runs the supervision tree in FILE, in the foreground. By default that is the "
    "nearest\n" NEARBY_CONFIGS ", here or above.\n"
    "`coppice check` validates FILE and starts nothing. `coppicectl` controls a running tree.\n"
    "\n"
    "      --only NAMES      start just these, as in api,db, and what they require\n"
    "      --env-file FILE   variables that override other env files; it replaces a Procfile's "
    ".env\n"
    "  -d, --daemon          go into the background, and return once the tree is ready\n"
    "      --log FILE        write there, not to stdout and stderr; with -d, in the state_dir\n"
    "      --pid-file FILE   keep Coppice's pid there while it runs\n"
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
    "could not be started, or else that of a critical worker. With -d it is 0 or 1.\n";

static const struct option options[] = {
    {"socket", required_argument, NULL, 's'},
    {"format", required_argument, NULL, 'f'},
    {"formation", required_argument, NULL, 'm'},
    {"help", no_argument, NULL, 'h'},
    {"version", no_argument, NULL, 'V'},
    {"daemon", no_argument, NULL, 'd'},
    {"log", required_argument, NULL, 'l'},
    {"pid-file", required_argument, NULL, 'p'},
    {"only", required_argument, NULL, 'o'},
    {"env-file", required_argument, NULL, 'e'},
    {0},
};

static int misuse(void)
{
    fputs("Try `coppice --help`.\n", stderr);
    return EXIT_NOT_STARTED;
}

/* The buffers gather the options that may be repeated. */
static int run(int argc, char **argv, struct buf *only, struct buf *env_files)
{
    const char *log = NULL, *pid_file = NULL;
    struct start_options start = {0};
    for (int option; (option = getopt_long(argc, argv, "ds:m:hV", options, NULL)) != -1;) {
        switch (option) {
        case 'd':
            start.is_in_background = true;
            break;
        case 'l':
            log = optarg;
            break;
        case 'p':
            pid_file = optarg;
            break;
        case 's':
            start.socket = optarg;
            break;
        case 'f':
            if (format_from_name(optarg, &start.dialect.format))
                break;
            notice("--format takes " FORMAT_CHOICES);
            return misuse();
        case 'm':
            start.dialect.formation = optarg;
            break;
        case 'o':
            buf_printf(only, "%s%s", start.dialect.only ? "," : "", optarg);
            start.dialect.only = buf_text(only);
            break;
        case 'e':
            start.dialect.env_files = env_files_add(env_files, optarg);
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

    start.file = argv[optind];
    start.dialect.is_on_terminal = !start.is_in_background && !log && isatty(STDOUT_FILENO);
    start.log = log ? path_absolute(log) : NULL;
    start.pid_file = pid_file ? path_absolute(pid_file) : NULL;
    int status = run_coppice(argv, start);
    free(start.log);
    free(start.pid_file);
    return status;
}

int main(int argc, char **argv)
{
    open_standard_descriptors();
    if (argc > 0 && strcmp(argv[0], FRONT_PROGRAM) == 0)
        return front_main(argc, argv);
    if (companion_main && argc > 1 && strcmp(argv[1], COMPANION_OPTION) == 0)
        return companion_main(argc, argv);
    if (argc > 1 && strcmp(argv[1], "check") == 0)
        return check_main(argc - 1, argv + 1);

    struct buf only = {0}, env_files = {0};
    int status = run(argc, argv, &only, &env_files);
    buf_free(&only);
    buf_free(&env_files);
    return status;
}
