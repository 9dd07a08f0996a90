#include "daemon/check.h"

#include <errno.h>
#include <getopt.h>
#include <inttypes.h>
#include <jansson.h>
#include <stdio.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/cron.h"
#include "base/text.h"
#include "daemon/control/environment.h"
#include "daemon/control/graph.h"
#include "daemon/log/survey.h"
#include "daemon/startup.h"
#include "os/state_dir.h"
#include "spec/host.h"
#include "spec/keys.h"
#include "spec/load.h"
#include "spec/storage.h"
#include "wire/diagram.h"
#include "wire/json_text.h"
#include "wire/nearby.h"

enum { EXIT_BAD_CONFIG = 2 };

enum output {
    OUTPUT_SUMMARY,
    OUTPUT_NATIVE,
    OUTPUT_JSON,
    OUTPUT_LOGS,
    OUTPUT_ENVIRONMENT,
    OUTPUT_GRAPHVIZ,
    OUTPUT_MERMAID
};

static const char usage[] =
    "Usage: coppice check [OPTION]... [FILE]\n"
    "\n"
    "Reports every error in FILE, by default the one that `coppice` would run, and starts "
    "nothing.\n"
    "Exits 0 if it is valid, even with warnings, and 2 if not.\n"
    "\n"
    "      --print           write the config as one native file, with variables as written\n"
    "      --json            write each process with its final arguments and variables\n"
    "      --logs            write where its logs and its state are, as JSON lines\n"
    "      --for-run NAME    write what `coppicectl run NAME` needs, as JSON\n"
    "      --graph           draw its groups, dependencies and links, as Graphviz\n"
    "      --mermaid         draw them as a Mermaid flowchart\n"
    "      --format FORMAT   " FORMAT_CHOICES "; by default, as FILE looks\n"
    "  -m, --formation LIST  how many of each line of a Procfile, as in web=2,worker=3\n"
    "      --env-file FILE   variables that override other env files\n"
    "  -h, --help            show this text\n";

static bool starts_at_boot(const struct section *section)
{
    while (section && section->autostart)
        section = section->parent;
    return !section;
}

static int64_t next_run(const struct section *job)
{
    return cron_next(job->schedule, job->zone, (int64_t)(wall_clock_ms() / 1000));
}

static json_t *describe_process(const struct section *section, unsigned instance, struct host *host)
{
    struct plan *plan =
        plan_draft(section, instance, host_user_variables(host, section->worker.user), NULL, NULL);
    json_t *argv = json_array(), *env = json_object();
    for (char **word = plan->argv; word && *word; word++)
        json_array_append_new(argv, json_from_text(*word));
    for (char **variable = plan->file_env; *variable; variable++) {
        size_t length = strcspn(*variable, "=");
        json_object_setn_new(env, *variable, length, json_from_text(*variable + length + 1));
    }
    json_t *name =
        instance ? json_sprintf("%s.%u", section->name, instance) : json_string(section->name);
    const struct section *group = instance ? section : section->parent;
    json_t *process =
        json_pack("{s:o, s:s?, s:o, s:o, s:o, s:o, s:b, s:s}", "name", name, "group",
                  group->index ? group->name : NULL, "argv", argv, "env", env, "directory",
                  json_from_text(plan->directory), "user", json_from_text(section->worker.user),
                  "autostart", starts_at_boot(section), "restart", restart_names[section->restart]);
    if (section->schedule)
        json_object_set_new(process, "next_run_ms", json_integer(next_run(section) * 1000));
    plan_free(plan);
    return process;
}

/* A process a line, so that memory stays flat and grep is of use. */
static void print_json(const struct spec *spec)
{
    struct host host = {0};
    const char *separator = "";
    fputs("{\"processes\": [", stdout);
    VEC_EACH (item, &spec->sections) {
        const struct section *section = *item;
        for (unsigned i = 0; runs_processes(section) && i < section->min_size; i++) {
            json_t *process = describe_process(section, i + first_instance(section), &host);
            printf("%s\n  ", separator);
            json_dumpf(process, stdout, 0);
            json_decref(process);
            separator = ",";
        }
    }
    fputs("\n]}\n", stdout);
    host_free(&host);
}

static void print_item(void *context, json_t *item)
{
    (void)context;
    json_dumpf(item, stdout, JSON_COMPACT);
    putchar('\n');
    json_decref(item);
}

static void print_logs_of(struct survey *survey, const struct section *section, unsigned instance)
{
    char *name = instance ? xasprintf("%s.%u", section->name, instance) : xstrdup(section->name);
    json_t *item = new_item("process"), *path = json_pack("[o]", json_from_text(name));
    for (const struct section *above = instance ? section : section->parent; above->index;
         above = above->parent)
        json_array_append_new(path, json_from_text(above->name));
    put_text(item, "name", name);
    put_value(item, "path", path);
    print_item(NULL, item);
    survey_worker(survey, name, section, instance);
    free(name);
}

static void print_logs(const struct spec *spec)
{
    struct state_dir *dir = state_dir_find(spec->state_dir, spec->given_path);
    char *own_log = state_dir_has(dir, BACKGROUND_LOG)
                        ? xasprintf("%s/" BACKGROUND_LOG, state_dir_path(dir))
                        : NULL;
    struct survey survey = {print_item, .own_log = own_log};
    json_t *tree = new_item("tree");
    put_text(tree, "state_dir", state_dir_path(dir));
    print_item(NULL, tree);
    VEC_EACH (section, &spec->sections)
        for (unsigned i = 0; runs_processes(*section) && i < (*section)->max_size; i++)
            print_logs_of(&survey, *section, i + first_instance(*section));
    print_item(NULL, new_item("present"));
    survey_end(&survey);
    free(own_log);
    state_dir_free(dir);
}

static void print_summary(const char *path, const struct spec *spec, size_t warnings)
{
    uint64_t workers = 0;
    VEC_EACH (section, &spec->sections)
        workers += runs_processes(*section) ? (*section)->min_size : 0;
    printf("%s: ok, %" PRIu64 " worker%s", path, workers, plural(workers));
    if (warnings)
        printf(", %zu warning%s", warnings, plural(warnings));
    putchar('\n');
    VEC_EACH (section, &spec->sections) {
        if (!(*section)->schedule)
            continue;
        struct buf time = {0};
        zone_format((*section)->zone, next_run(*section), &time);
        printf("%s: next run at %s%s\n", (*section)->name, buf_text(&time),
               starts_at_boot(*section) ? "" : ", if it has been started");
        buf_free(&time);
    }
}

static void print_graph(const struct spec *spec, enum diagram_format format)
{
    json_t *items = graph_of_spec(spec);
    struct buf text = {0};
    diagram_draw(items, format, &text);
    fputs(buf_text(&text), stdout);
    buf_free(&text);
    json_decref(items);
}

static void print_environment(const struct spec *spec, const char *name)
{
    json_t *result = environment_describe(spec, name, spec->socket);
    json_dumpf(result, stdout, 0);
    putchar('\n');
    json_decref(result);
}

static int check(const char *path, struct dialect dialect, enum output output, const char *name)
{
    struct diagnostics diagnostics = {0};
    struct buf native = {0}, messages = {0};
    struct spec *spec = spec_examine(path, dialect, environ, &diagnostics,
                                     output == OUTPUT_NATIVE ? &native : NULL);
    diagnostics_render(&diagnostics, &messages);
    if ((output != OUTPUT_LOGS && output != OUTPUT_ENVIRONMENT) || !spec)
        fputs(buf_text(&messages), stderr);

    int status = spec && !diagnostics.errors ? EXIT_SUCCESS : EXIT_BAD_CONFIG;
    if (spec && output == OUTPUT_JSON)
        print_json(spec);
    else if (spec && output == OUTPUT_ENVIRONMENT)
        print_environment(spec, name);
    else if (spec && output == OUTPUT_LOGS)
        print_logs(spec);
    else if (status == EXIT_SUCCESS && output >= OUTPUT_GRAPHVIZ)
        print_graph(spec, output == OUTPUT_MERMAID ? DIAGRAM_MERMAID : DIAGRAM_GRAPHVIZ);
    else if (status == EXIT_SUCCESS && output == OUTPUT_SUMMARY)
        print_summary(path, spec, diagnostics.warnings);
    fputs(buf_text(&native), stdout);
    if (fflush(stdout) || ferror(stdout)) {
        fprintf(stderr, "coppice check: cannot write the output: %s\n", strerror(errno));
        status = EXIT_FAILURE;
    }
    spec_release(spec);
    diagnostics_free(&diagnostics);
    buf_free(&messages);
    buf_free(&native);
    return status;
}

static int refuse_usage(const char *problem)
{
    if (problem)
        fprintf(stderr, "coppice check: %s\n", problem);
    fputs("Try `coppice check --help`.\n", stderr);
    return EXIT_BAD_CONFIG;
}

static int check_nearby(struct dialect dialect, enum output output, const char *name)
{
    struct buf error = {0};
    char *path = nearby_config(&error);
    if (!path)
        fprintf(stderr, "coppice check: %s\n", buf_text(&error));
    int status = path ? check(path, dialect, output, name) : EXIT_BAD_CONFIG;
    free(path);
    buf_free(&error);
    return status;
}

static int obey(int argc, char **argv, struct buf *env_files)
{
    static const struct option options[] = {
        {"print", no_argument, NULL, OUTPUT_NATIVE},
        {"json", no_argument, NULL, OUTPUT_JSON},
        {"logs", no_argument, NULL, OUTPUT_LOGS},
        {"graph", no_argument, NULL, OUTPUT_GRAPHVIZ},
        {"mermaid", no_argument, NULL, OUTPUT_MERMAID},
        {"format", required_argument, NULL, 'f'},
        {"formation", required_argument, NULL, 'm'},
        {"env-file", required_argument, NULL, 'e'},
        {"for-run", required_argument, NULL, OUTPUT_ENVIRONMENT},
        {"help", no_argument, NULL, 'h'},
        {0},
    };
    enum output output = OUTPUT_SUMMARY;
    struct dialect dialect = {0};
    const char *name = NULL;
    optind = 0;
    for (int option; (option = getopt_long(argc, argv, "hm:", options, NULL)) != -1;) {
        if (option == 'h') {
            fputs(usage, stdout);
            return EXIT_SUCCESS;
        }
        if (option == '?')
            return refuse_usage(NULL);
        if (option == 'f' && !format_from_name(optarg, &dialect.format))
            return refuse_usage("--format takes " FORMAT_CHOICES);
        if (option == 'm')
            dialect.formation = optarg;
        if (option == 'e')
            dialect.env_files = env_files_add(env_files, optarg);
        if (option == OUTPUT_ENVIRONMENT)
            name = optarg;
        if (option == 'f' || option == 'm' || option == 'e')
            continue;
        bool both_draw = output >= OUTPUT_GRAPHVIZ && option >= OUTPUT_GRAPHVIZ;
        if (output != OUTPUT_SUMMARY && output != (enum output)option && !both_draw)
            return refuse_usage("give only one of --print, --json, --logs and --graph");
        output = output == OUTPUT_MERMAID ? output : (enum output)option;
    }
    if (argc - optind > 1)
        return refuse_usage("give one file");
    return optind < argc ? check(argv[optind], dialect, output, name)
                         : check_nearby(dialect, output, name);
}

int check_main(int argc, char **argv)
{
    struct buf env_files = {0};
    int status = obey(argc, argv, &env_files);
    buf_free(&env_files);
    return status;
}
