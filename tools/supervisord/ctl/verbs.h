/* supervisorctl's actions. Scripts read what they print, so its wording is the original's. */
#ifndef SUPERVISORD_CTL_VERBS_H
#define SUPERVISORD_CTL_VERBS_H

#include "base/vec.h"
#include "supervisord/ctl/session.h"

typedef VEC(const char *) word_list;
typedef void verb_function(struct session *session, const word_list *words);

/* What an action's arguments name, for completion. */
enum argument_kind { TAKES_OTHER, TAKES_NOTHING, TAKES_PROCESSES, TAKES_GROUPS, TAKES_ACTIONS };

struct verb {
    const char *name;
    verb_function *run;
    enum argument_kind takes;
    const char *help;
};

/* In verbs.c. By name, and it ends with {0}. */
extern const struct verb verbs[];
const struct verb *find_verb(const char *name);
void run_command(struct session *session, const char *line);
void say_help(struct session *session, const char *verb);
bool has_word(const word_list *words, const char *word);

/* In status.c. */
struct row {
    const char *group, *name, *description;
    enum process_state state;
    long pid;
};
typedef VEC(struct row) row_list;
/* Every process. The texts last as replies do. */
void fetch_rows(struct session *session, row_list *rows);
/* What was typed: NAME, GROUP:NAME, or GROUP:* with a null `name`. It lasts as replies do. */
struct namespec {
    const char *group, *name;
};
struct namespec namespec_split(struct session *session, const char *word);
NEVER_NULL const char *namespec_join(struct session *session, const char *group, const char *name);
verb_function verb_status, verb_pid, verb_version, verb_open;

/* In processes.c. */
verb_function verb_start, verb_stop, verb_restart, verb_signal, verb_clear;
/* In groups.c. */
verb_function verb_avail, verb_reread, verb_add, verb_remove, verb_update, verb_reload,
    verb_shutdown;
/* In logs.c. */
verb_function verb_tail, verb_maintail, verb_fg;

#endif
