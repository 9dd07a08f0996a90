/* From a line to its action. */
#include "supervisord/ctl/verbs.h"

#include <stdio.h>

#include "spec/characters.h"
#include "supervisord/ctl/shell.h"

#define SPACES " \t\r\n\v\f"

static verb_function verb_help, verb_quit;

const struct verb verbs[] = {
    {"add", verb_add, TAKES_GROUPS,
     "add <name> [...]\tActivates any updates in config for process/group"},
    {"avail", verb_avail, TAKES_NOTHING, "avail\t\t\tDisplay all configured processes"},
    {"clear", verb_clear, TAKES_PROCESSES,
     "clear <name>\t\tClear a process' log files.\n"
     "clear <name> <name>\tClear multiple process' log files\n"
     "clear all\t\tClear all process' log files"},
    {"exit", verb_quit, TAKES_OTHER, "exit\tExit the supervisor shell."},
    {"fg", verb_fg, TAKES_PROCESSES,
     "fg <process>\tConnect to a process in foreground mode\n\t\tCtrl-C to exit"},
    {"help", verb_help, TAKES_ACTIONS,
     "help\t\tPrint a list of available actions\nhelp <action>\tPrint help for <action>"},
    {"maintail", verb_maintail, TAKES_OTHER,
     "maintail -f \tContinuous tail of supervisor main log file (Ctrl-C to exit)\n"
     "maintail -100\tlast 100 *bytes* of supervisord main log file\n"
     "maintail\tlast 1600 *bytes* of supervisor main log file\n"},
    {"open", verb_open, TAKES_OTHER,
     "open <url>\tConnect to a remote supervisord process.\n"
     "\t\t(for UNIX domain socket, use unix:///socket/path)"},
    {"pid", verb_pid, TAKES_PROCESSES,
     "pid\t\t\tGet the PID of supervisord.\n"
     "pid <name>\t\tGet the PID of a single child process by name.\n"
     "pid all\t\t\tGet the PID of every child process, one per line."},
    {"quit", verb_quit, TAKES_OTHER, "quit\tExit the supervisor shell."},
    {"reload", verb_reload, TAKES_NOTHING, "reload \t\tRestart the remote supervisord."},
    {"remove", verb_remove, TAKES_GROUPS,
     "remove <name> [...]\tRemoves process/group from active config"},
    {"reread", verb_reread, TAKES_NOTHING,
     "reread \t\t\tReload the daemon's configuration files without add/remove"},
    {"restart", verb_restart, TAKES_PROCESSES,
     "restart <name>\t\tRestart a process\n"
     "restart <gname>:*\tRestart all processes in a group\n"
     "restart <name> <name>\tRestart multiple processes or groups\n"
     "restart all\t\tRestart all processes\n"
     "Note: restart does not reread config files. For that, see reread and update."},
    {"shutdown", verb_shutdown, TAKES_NOTHING, "shutdown \tShut the remote supervisord down."},
    {"signal", verb_signal, TAKES_PROCESSES,
     "signal <signal name> <name>\t\tSignal a process\n"
     "signal <signal name> <gname>:*\t\tSignal all processes in a group\n"
     "signal <signal name> <name> <name>\tSignal multiple processes or groups\n"
     "signal <signal name> all\t\tSignal all processes"},
    {"start", verb_start, TAKES_PROCESSES,
     "start <name>\t\tStart a process\n"
     "start <gname>:*\t\tStart all processes in a group\n"
     "start <name> <name>\tStart multiple processes or groups\n"
     "start all\t\tStart all processes"},
    {"status", verb_status, TAKES_PROCESSES,
     "status <name>\t\tGet status for a single process\n"
     "status <gname>:*\tGet status for all processes in a group\n"
     "status <name> <name>\tGet status for multiple named processes\n"
     "status\t\t\tGet all process status info"},
    {"stop", verb_stop, TAKES_PROCESSES,
     "stop <name>\t\tStop a process\n"
     "stop <gname>:*\t\tStop all processes in a group\n"
     "stop <name> <name>\tStop multiple processes or groups\n"
     "stop all\t\tStop all processes"},
    {"tail", verb_tail, TAKES_PROCESSES,
     "tail [-f] <name> [stdout|stderr] (default stdout)\n"
     "Ex:\n"
     "tail -f <name>\t\tContinuous tail of named process stdout\n"
     "\t\t\tCtrl-C to exit.\n"
     "tail -100 <name>\tlast 100 *bytes* of process stdout\n"
     "tail <name> stderr\tlast 1600 *bytes* of process stderr"},
    {"update", verb_update, TAKES_GROUPS,
     "update\t\t\tReload config and add/remove as necessary, and will restart affected programs\n"
     "update all\t\tReload config and add/remove as necessary, and will restart affected programs\n"
     "update <gname> [...]\tUpdate specific groups"},
    {"version", verb_version, TAKES_NOTHING,
     "version\t\t\tShow the version of the remote supervisord process"},
    {0},
};

const struct verb *find_verb(const char *name)
{
    for (const struct verb *verb = verbs; verb->name; verb++)
        if (!strcmp(verb->name, name))
            return verb;
    return NULL;
}

bool has_word(const word_list *words, const char *word)
{
    VEC_EACH (other, words)
        if (!strcmp(*other, word))
            return true;
    return false;
}

void say_help(struct session *session, const char *name)
{
    const struct verb *verb = find_verb(name);
    if (verb)
        say(session, "%s", verb->help);
    else
        say(session, "*** No help on %s", name);
}

static void verb_help(struct session *session, const word_list *words)
{
    if (words->count)
        say_help(session, words->items[0]);
    else
        say(session, "\ndefault commands (type help <topic>):\n"
                     "=====================================\n"
                     "add    exit      open  reload  restart   start   tail   \n"
                     "avail  fg        pid   remove  shutdown  status  update \n"
                     "clear  maintail  quit  reread  signal    stop    version\n");
}

static void verb_quit(struct session *session, const word_list *words)
{
    (void)words;
    putchar('\n');
    session->is_over = true;
}

static bool ask_for_password(struct session *session)
{
    struct ctl_settings *settings = &session->settings;
    free(settings->username);
    free(settings->password);
    settings->username = ask("Username:");
    settings->password = settings->username ? ask_quietly("Password:") : NULL;
    putchar('\n');
    session->status = settings->password ? session->status : CTL_FAILED;
    return settings->password;
}

static void run_verb(struct session *session, const struct verb *verb, const word_list *words)
{
    if (verb->takes == TAKES_NOTHING && words->count) {
        complain(session, CTL_FAILED, "Error: %s accepts no arguments", verb->name);
        say_help(session, verb->name);
        return;
    }
    for (bool is_wanted = true; is_wanted;) {
        verb->run(session, words);
        is_wanted = session->needs_password && ask_for_password(session);
        session_forget(session);
    }
}

void run_command(struct session *session, const char *line)
{
    char *copy = xstrdup(line), *text = trim(copy);
    size_t length = *text == '?' ? 1 : variable_name_length(text);
    char *name = *text == '?' ? xstrdup("help") : xstrndup(text, length), *rest = text + length;
    const struct verb *verb = find_verb(strcmp(name, "EOF") ? name : "quit");
    word_list words = {0};
    if (verb) {
        for (const char *word; (word = strsep(&rest, SPACES));)
            if (*word)
                VEC_PUSH(&words, word);
        run_verb(session, verb, &words);
    } else if (*text) {
        complain(session, CTL_FAILED, "*** Unknown syntax: %s", text);
    }
    VEC_FREE(&words);
    free(name);
    free(copy);
}
