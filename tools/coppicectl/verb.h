/* The verb table, which gives parsing and help. Each file of verbs adds its rows by VERB_AREA. */
#ifndef COPPICECTL_VERB_H
#define COPPICECTL_VERB_H

#include <limits.h>

#include "wire/client.h"

enum { ANY_NUMBER = INT_MAX, VERB_OPTIONS_MAX = 8, QUICK_VERB_PATIENCE_MS = 30000 };

struct verb_option {
    const char *name;  /* without its dashes */
    char letter;       /* or 0; c, s, t and h are taken */
    const char *value; /* what help calls its argument; null if it takes none */
    const char *help;
};

enum verb_trait {
    VERB_ONLY_READS = 1 << 0, /* it may guess the tree */
    VERB_REPORTS = 1 << 1,    /* it has --json */
    VERB_WAITS = 1 << 2,      /* it has --no-wait */
    VERB_IS_QUICK = 1 << 3,   /* a daemon that stays silent is taken for hung */
};

struct invocation;

struct verb {
    const char *name;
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
#define VERB_AREA(order, title, manual, verbs)                                               \
    __attribute__((constructor)) static void add_this_area(void)                             \
    {                                                                                        \
        static struct verb_area area = {order, title, manual, verbs, COUNT_OF(verbs), NULL}; \
        verb_area_add(&area);                                                                \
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
    const char *values[VERB_OPTIONS_MAX]; /* see invocation_option() */
    bool json, no_wait;
    uint64_t timeout_ms; /* 0: none */
    struct wire_target target;
    struct client client; /* once connected; its deadline_ms follows from --timeout */
};

/* The value of one of the verb's options: "" for a flag that was given, null if it was not. */
const char *invocation_option(const struct invocation *invocation, const char *name);

/* Says why not and returns OUTCOME_NO_DAEMON, or returns OUTCOME_DONE. Harmless if connected. */
int invocation_connect(struct invocation *invocation);

/* A JSON string, even if the argument is not UTF-8. */
json_t *json_from_argument(const char *argument);
/* {"verb": VERB, "names": [the arguments from `first_name` on]}, and "no_wait" if asked. */
json_t *invocation_request(const struct invocation *invocation, const char *verb, int first_name);

struct exchange {
    void (*on_item)(void *context, json_t *item); /* borrows the item; may be null */
    void *context;
    bool ends_at_timeout; /* a stream, for which --timeout is no failure */
    bool timed_out;       /* set if it did */
    json_t *result;       /* set if one came, even a failure; the caller releases it */
};

/*
 * Connects, sends the request, whose reference it takes, and reads to the result. Prints any error
 * and returns the outcome. Flushes stdout before each wait.
 */
int invocation_exchange(struct invocation *invocation, json_t *request, struct exchange *exchange);
/* The same, for a caller that needs only the items and the outcome. */
int invocation_ask(struct invocation *invocation, json_t *request, struct exchange exchange);

/* Prints "coppicectl: MESSAGE" on stderr and returns `outcome`. */
int complain(enum outcome outcome, const char *format, ...) PRINTF_LIKE(2, 3);
/* One value on one line of stdout. */
void print_json(const json_t *value);

#endif
