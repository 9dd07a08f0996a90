/* The verb run. The tree, or else `coppice check`, says what a worker has; we become the command.
 */
#include <errno.h>
#include <grp.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/base64.h"
#include "base/socket.h"
#include "base/text.h"
#include "coppicectl/exchange.h"
#include "coppicectl/offline.h"

enum { EXIT_CANNOT_RUN = 126, EXIT_NOT_FOUND = 127 };

/* Null once it, or we, have said what is wrong. */
static json_t *ask_file(const char *config, const char *name)
{
    char *option = xasprintf("--for-run=%s", name);
    json_t *answers = json_array();
    int error = offline_ask(option, config, answers);
    if (error)
        complain(OUTCOME_FAILED, "cannot run `coppice` to read %s: %s", config, strerror(error));
    json_t *result = json_incref(json_array_get(answers, 0));
    json_decref(answers);
    free(option);
    return result;
}

/* Root must not take another user's word for what to run as, so this is from the kernel. */
static json_t *describe_owner(int fd)
{
    struct ucred peer = socket_peer(fd);
    gid_list groups = socket_peer_groups(fd);
    json_t *list = json_array();
    VEC_EACH (group, &groups)
        json_array_append_new(list, json_integer(*group));
    VEC_FREE(&groups);
    return json_pack("{ss sI sI so}", "name", "the tree's owner", "uid", (json_int_t)peer.uid,
                     "gid", (json_int_t)peer.gid, "groups", list);
}

static json_t *ask_tree(struct client *client, const char *name)
{
    json_t *result;
    client_send(client, json_pack("{ss so}", "verb", "environment", "name", json_from_text(name)));
    if (client_receive(client, &result) != REPLY_RESULT) {
        complain(OUTCOME_FAILED, "%s", buf_text(&client->error));
        json_decref(result);
        return NULL;
    }
    uid_t owner = socket_peer(client->fd).uid;
    bool is_anothers = owner != 0 && owner != geteuid();
    if (is_anothers)
        json_object_set_new(result, "user", describe_owner(client->fd));
    /* Root's variables may be secrets, and that user could read them. */
    json_object_set_new(result, "takes_ours", json_boolean(!is_anothers));
    return result;
}

/* Returns an outcome, having complained. */
static int look_up(struct invocation *invocation, json_t **worker)
{
    struct wire_target *target = &invocation->target;
    struct client *client = &invocation->client;
    const char *name = invocation->arguments[0], *inherited = getenv("COPPICE_SOCKET");
    struct buf refusal = {0};
    char *config = target->socket   ? NULL
                   : target->config ? xstrdup(target->config)
                                    : nearby_config(&refusal);
    target->stays_nearby = config;
    client->fd = wire_connect(target, &client->error);
    bool is_down = client->fd == -ENOENT || client->fd == -ECONNREFUSED || client->fd == -ENOTUNIQ;
    int outcome = OUTCOME_DONE;
    if (client->fd >= 0)
        *worker = ask_tree(client, name);
    else if (is_down && config)
        *worker = ask_file(config, name);
    else
        outcome =
            complain(OUTCOME_NO_DAEMON, "%s",
                     buf_text(is_down && refusal.length && !inherited ? &refusal : &client->error));
    free(config);
    buf_free(&refusal);
    client_close(client);
    if (!*worker)
        return outcome == OUTCOME_DONE ? OUTCOME_FAILED : outcome;
    if (*reply_text(*worker, "error"))
        complain(OUTCOME_FAILED, "%s", reply_text(*worker, "error"));
    return (int)reply_number(*worker, "code");
}

static bool become(const json_t *user)
{
    uid_t uid = (uid_t)reply_number(user, "uid");
    if (!user || (uid == geteuid() && uid != 0))
        return true;
    const json_t *list = json_object_get(user, "groups");
    size_t count = json_array_size(list);
    gid_t *groups = xcalloc(count + 1, sizeof *groups);
    for (size_t i = 0; i < count; i++)
        groups[i] = (gid_t)json_integer_value(json_array_get(list, i));
    bool has_groups = setgroups(count, groups) == 0 || uid == geteuid();
    free(groups);
    return has_groups && setgid((gid_t)reply_number(user, "gid")) == 0 && setuid(uid) == 0;
}

/* What Coppice has told us, if we are a worker, is not for the command. */
static void list_our_variables(struct buf *variables)
{
    for (char **variable = environ; *variable; variable++)
        if (!text_starts_with(*variable, "COPPICE_"))
            buf_append(variables, *variable, strlen(*variable) + 1);
}

/* The terminal is the caller's, and so is what describes it. `variables` must last; the last of a
 * name wins. */
static void adopt_variables(struct buf *variables, const char *directory)
{
    static const char *const own[] = {"TERM", "COLORTERM"};
    for (size_t i = 0; i < COUNT_OF(own); i++)
        if (getenv(own[i]))
            buf_printf(variables, "%s=%s%c", own[i], getenv(own[i]), '\0');
    buf_printf(variables, "PWD=%s%c", directory, '\0');
    clearenv();
    for (size_t at = 0; at < variables->length; at += strlen(variables->data + at) + 1)
        putenv(variables->data + at);
}

/* Returns only if it fails. */
static int execute(const json_t *worker, char **argv)
{
    const json_t *user = json_object_get(worker, "user");
    struct buf variables = {0}, directory = {0};
    if (reply_flag(worker, "takes_ours"))
        list_our_variables(&variables);
    base64_decode(&variables, bytes_of(reply_text(worker, "variables")));
    base64_decode(&directory, bytes_of(reply_text(worker, "directory")));
    if (json_object_get(worker, "umask"))
        umask((mode_t)reply_number(worker, "umask"));
    int status = EXIT_CANNOT_RUN;
    if (!become(user)) {
        complain(OUTCOME_FAILED, "cannot become %s: %s; that takes root", reply_text(user, "name"),
                 strerror(errno));
    } else if (chdir(buf_text(&directory)) < 0) {
        complain(OUTCOME_FAILED, "cannot enter %s: %s", buf_text(&directory), strerror(errno));
    } else {
        adopt_variables(&variables, buf_text(&directory));
        execvp(argv[0], argv);
        status = errno == ENOENT ? EXIT_NOT_FOUND : EXIT_CANNOT_RUN;
        complain(OUTCOME_FAILED, "cannot run %s: %s", argv[0], strerror(errno));
        clearenv();
    }
    buf_free(&variables);
    buf_free(&directory);
    return status;
}

static int run_run(struct invocation *invocation)
{
    json_t *worker = NULL;
    int outcome = look_up(invocation, &worker);
    if (outcome == OUTCOME_DONE)
        outcome = execute(worker, invocation->arguments + 1);
    json_decref(worker);
    return outcome;
}

static const struct verb verbs[] = {
    {.name = "run",
     .arguments = "NAME -- COMMAND...",
     .min_arguments = 2,
     .max_arguments = ANY_NUMBER,
     .traits = VERB_IS_QUICK | VERB_RUNS_ON | VERB_TAKES_COMMAND,
     .summary = "Run a command with a worker's environment, directory and user",
     .help = "It runs on this terminal, whether or not the tree runs, and is not supervised.\n"
             "The exit status is the command's: 127 if it is not found, 126 if it cannot run.\n",
     .run = run_run},
};

VERB_AREA(25, "Controlling", "docs/coppicectl.md", verbs)
