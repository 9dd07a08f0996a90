#include "supervisord/ctl/shell.h"

#include <editline/readline.h>
#include <fcntl.h>
#include <locale.h>
#include <signal.h>
#include <stdio.h>
#include <unistd.h>

#include "base/text.h"
#include "supervisord/ctl/verbs.h"

/* The editor's callbacks take no context. */
static struct session *completing;

static bool is_at_terminal(void)
{
    return isatty(STDIN_FILENO) && isatty(STDOUT_FILENO);
}

/* Null at the end of the file. */
static char *read_line(FILE *file)
{
    char *line = NULL;
    size_t size;
    if (getline(&line, &size, file) < 0) {
        free(line);
        return NULL;
    }
    line[strcspn(line, "\n")] = '\0';
    return line;
}

char *ask(const char *prompt)
{
    if (!is_at_terminal())
        fputs(prompt, stdout);
    fflush(stdout);
    return is_at_terminal() ? readline(prompt) : read_line(stdin);
}

char *ask_quietly(const char *prompt)
{
    const char *password = getpass(prompt);
    return password ? xstrdup(password) : NULL;
}

static void offer(json_t *offers, const char *word, const char *typed)
{
    if (text_starts_with(word, typed))
        json_object_set_new(offers, word, json_true());
}

static void offer_names(json_t *offers, const char *typed, enum argument_kind kind)
{
    row_list rows = {0};
    if (call(completing, "getVersion", "[]").value)
        fetch_rows(completing, &rows);
    VEC_EACH (row, &rows) {
        if (kind == TAKES_GROUPS || (!strchr(typed, ':') && !strcmp(row->group, row->name))) {
            offer(offers, row->group, typed);
            continue;
        }
        char *one = xasprintf("%s:%s", row->group, row->name), *all = xasprintf("%s:*", row->group);
        offer(offers, one, typed);
        offer(offers, all, typed);
        free(one);
        free(all);
    }
    VEC_FREE(&rows);
    session_forget(completing);
}

/* The words that could follow, as an object's keys. */
static json_t *find_offers(const char *typed)
{
    const char *line = rl_line_buffer + strspn(rl_line_buffer, " ");
    char *action = xstrndup(line, strcspn(line, " "));
    const struct verb *verb = find_verb(action);
    enum argument_kind kind = !strchr(line, ' ') ? TAKES_ACTIONS : verb ? verb->takes : TAKES_OTHER;
    json_t *offers = json_object();
    for (verb = verbs; kind == TAKES_ACTIONS && verb->name; verb++)
        offer(offers, verb->name, typed);
    if (kind == TAKES_PROCESSES || kind == TAKES_GROUPS)
        offer_names(offers, typed, kind);
    free(action);
    return offers;
}

static char *next_offer(const char *typed, int count)
{
    static json_t *offers;
    static void *next;
    if (!count) {
        json_decref(offers);
        offers = find_offers(typed);
        next = json_object_iter(offers);
    }
    if (!next)
        return NULL;
    char *word = xstrdup(json_object_iter_key(next));
    next = json_object_iter_next(offers, next);
    return word;
}

static char **complete(const char *typed, int start, int end)
{
    (void)start, (void)end;
    rl_attempted_completion_over = true;
    return rl_completion_matches(typed, next_offer);
}

/* Plain lines, as the original keeps them. Returns the file, to add to; or null. */
static FILE *open_history(const char *path)
{
    int fd = path ? open(path, O_RDWR | O_APPEND | O_CREAT | O_CLOEXEC, 0600) : -1;
    FILE *file = fd < 0 ? NULL : fdopen(fd, "a+");
    for (char *line; file && (line = read_line(file)); free(line))
        add_history(line);
    return file;
}

static void leave(int signal)
{
    (void)signal;
    (void)!write(STDOUT_FILENO, "\n", 1);
    _exit(EXIT_SUCCESS);
}

void run_shell(struct session *session)
{
    static char word_breaks[] = " \t";
    completing = session;
    setlocale(LC_CTYPE, "");
    signal(SIGINT, leave);
    rl_attempted_completion_function = complete;
    rl_basic_word_break_characters = rl_completer_word_break_characters = word_breaks;
    FILE *history = is_at_terminal() ? open_history(session->settings.history_file) : NULL;
    char *prompt = xasprintf("%s> ", session->settings.prompt);

    run_command(session, "status");
    while (!session->is_over) {
        char *line = ask(prompt);
        if (line && *line && is_at_terminal())
            add_history(line);
        if (line && *line && history) {
            fprintf(history, "%s\n", line);
            fflush(history);
        }
        run_command(session, line ? line : "quit");
        free(line);
    }
    if (history)
        fclose(history);
    free(prompt);
}
