/* The verb table, which gives parsing and help. Each file of verbs adds its rows by VERB_AREA. */
#ifndef CLI_VERB_H
#define CLI_VERB_H

#include <limits.h>

#include "wire/client.h"

enum {
    ANY_NUMBER = INT_MAX,
    VERB_OPTIONS_MAX = 10,
    ALIASES_MAX = 3,
    QUICK_VERB_PATIENCE_MS = 30000
};

struct verb_option {
    const char *name;  /* without its dashes */
    char letter;       /* or 0; c, s, t and h are taken */
    const char *value; /* what help calls its argument; null if it takes none */
    const char *help;
};

enum verb_trait {
    VERB_ONLY_READS = 1 << 0,    /* it may guess the tree */
    VERB_REPORTS = 1 << 1,       /* it has --json */
    VERB_WAITS = 1 << 2,         /* it has --no-wait */
    VERB_IS_QUICK = 1 << 3,      /* a daemon that stays silent is taken for hung */
    VERB_RUNS_ON = 1 << 4,       /* it is or becomes another program, and has no --timeout */
    VERB_TAKES_COMMAND = 1 << 5, /* options end at its second argument */
};

struct invocation;

struct verb {
    const char *name;
    const char *aliases[ALIASES_MAX];
    const char *arguments; /* as in "SIGNAL NAME..." or "[NAME...]" */
    int min_arguments, max_arguments;
    unsigned traits;
    const char *summary; /* one line, with no full stop */
    const char *help;    /* lines of at most 80 columns, each ended by a newline */
    struct verb_option options[VERB_OPTIONS_MAX];
    int (*run)(struct invocation *invocation); /* returns an enum outcome */
};

struct verb_area {
    int order;          /* in help: 10 inspecting, 20 controlling, 30 messages */
    const char *title;  /* its heading there */
    const char *manual; /* the page, such as "docs/coppicectl.md", that a test holds to its rows */
    const struct verb *verbs;
    size_t count;
    struct verb_area *next;
};

/* Once in a file. */
#define VERB_AREA(order, title, manual, verbs)                                         \
    __attribute__((constructor)) static void add_this_area(void)                       \
    {                                                                                  \
        static struct verb_area area;                                                  \
        area = (struct verb_area){order, title, manual, verbs, COUNT_OF(verbs), NULL}; \
        verb_area_add(&area);                                                          \
    }

void verb_area_add(struct verb_area *area);
/* The first area, in order. */
const struct verb_area *verb_areas(void);
/* Null, after saying what was likely meant, if there is none. */
const struct verb *verb_find(const char *name);

/* One parsed command line. */
struct invocation {
    const struct verb *verb;
    char **arguments;
    int argument_count;
    /* Of the verb's options and of the program's; see invocation_option(). */
    const char *values[VERB_OPTIONS_MAX], *program_values[VERB_OPTIONS_MAX];
    bool json, no_wait;
    uint64_t timeout_ms; /* 0: none */
    struct wire_target target;
    struct client client; /* once connected; its deadline_ms follows from --timeout */
};

/* What differs between the programs that are built on this directory. Each defines `program`. */
struct program {
    const char *name;
    const char *summary, *epilogue; /* the first and last lines of its help */
    const char *manual;
    struct verb_option options[VERB_OPTIONS_MAX]; /* for every verb */
    /* Gives the client a connection for message frames. Returns an outcome, having complained. */
    int (*connect)(struct invocation *invocation);
    /* Says that nothing has the name in the first argument. If null, the failure's text does. */
    void (*refuse_name)(struct invocation *invocation);
};

extern const struct program program;

#define TREE_OPTIONS                                             \
    {"config", 'c', "FILE", "use the tree that runs this file"}, \
    {                                                            \
        "socket", 's', "PATH", "use this control socket"         \
    }

/* The value of an option of the verb or the program: "" for a flag, null if it was not given. */
const char *invocation_option(const struct invocation *invocation, const char *name);

/* Prints "PROGRAM: MESSAGE" on stderr and returns `outcome`. */
int complain(enum outcome outcome, const char *format, ...) PRINTF_LIKE(2, 3);
/* One value on one line of stdout. */
void print_json(const json_t *value);

#endif
