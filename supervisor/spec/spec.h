/* A validated config. It never changes once loaded; a reload builds another beside it. */
#ifndef SPEC_SPEC_H
#define SPEC_SPEC_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "base/buf.h"
#include "base/glob.h"

/* For a duration, size or count that has no bound. */
#define UNLIMITED UINT64_MAX
/* For a limit or priority that the file leaves as Coppice's own. */
#define LIMIT_INHERITED (UINT64_MAX - 1)
#define NICE_INHERITED INT32_MIN
/* The name under which Coppice's own program runs as a front. */
#define FRONT_PROGRAM "coppice-front"

enum {
    MAX_WORKERS = 100000, /* in a tree, with every pool at its largest */
    MAX_POOL_SIZE = 20000,
    MAX_GROUP_DEPTH = 64,
    MAX_NAME_BYTES = 128, /* of a section; a routee's adds its number */
    MAX_LISTEN = 64,      /* sockets of one worker */
    MAX_CPUS = 1024,
    MAX_SERVERS = 4000, /* processes with a $PORT; see os/private_port.c */
};

enum section_kind { SECTION_GROUP, SECTION_WORKER, SECTION_POOL, SECTION_ROUTER };
enum restart { RESTART_PERMANENT, RESTART_TRANSIENT, RESTART_TEMPORARY };
enum strategy { ONE_FOR_ONE, ONE_FOR_ALL, REST_FOR_ONE, ESCALATE };
enum start_order { START_SEQUENTIAL, START_PARALLEL, START_STAGGERED };
enum stop_order { STOP_AS_STARTED, STOP_REVERSE, STOP_TOGETHER, STOP_REVERSE_AT_SHUTDOWN };
enum critical { CRITICAL_NEVER, CRITICAL_ALWAYS, CRITICAL_ON_FAILURE };
enum readiness {
    READY_SPAWN,
    READY_NOTIFY,
    READY_EXIT,
    READY_FORK,
    READY_DELAY,
    READY_LOG,
    READY_PROBE
};
enum leftovers { LEFTOVERS_END, LEFTOVERS_KEEP };
/* The commands that are run for a worker's process. */
enum errand { ERRAND_PRE_START, ERRAND_STOP, ERRAND_RELOAD };
enum { ERRAND_KINDS = ERRAND_RELOAD + 1 };
enum input { INPUT_NULL, INPUT_OPEN };
/* What the tree's companion has of a worker. Only an importer sets it. */
enum tie {
    TIE_NONE,
    TIE_OUTPUT,       /* a copy of its output */
    TIE_OUTPUT_APART, /* likewise, with stdout and stderr on a pipe each */
    TIE_DIALOGUE,     /* its stdin and stdout, and the last word before its stop signal */
};
enum probe_kind { PROBE_NONE, PROBE_CONNECT, PROBE_HTTP, PROBE_EXEC };
enum address_kind { ADDRESS_NONE, ADDRESS_TCP, ADDRESS_UNIX };
enum port_mode { PORT_HTTP, PORT_TCP };
enum log_format { LOG_DEFAULT, LOG_PREFIXED, LOG_RAW, LOG_TIMESTAMPED, LOG_JSON };
enum log_copy { COPY_NONE, COPY_STDOUT, COPY_STDERR, COPY_BOTH }; /* these are bits too */
enum log_overflow { OVERFLOW_WAIT, OVERFLOW_DROP };
enum protocol { PROTOCOL_NONE, PROTOCOL_LINES, PROTOCOL_TAGGED, PROTOCOL_JSON, PROTOCOL_LIBRARY };
enum routing {
    ROUTING_NONE,
    ROUTING_ROUND_ROBIN,
    ROUTING_SMALLEST_MAILBOX,
    ROUTING_BALANCING,
    ROUTING_RANDOM,
    ROUTING_CONSISTENT_HASH,
    ROUTING_BROADCAST,
    ROUTING_SCATTER_GATHER,
    ROUTING_TAIL_CHOPPING,
};
enum threading { THREADING_SHARED, THREADING_SHARED_NETWORK, THREADING_DEDICATED };
enum idling { IDLING_BLOCK, IDLING_BACKOFF, IDLING_YIELD, IDLING_SPIN };

struct origin {
    const char *file;
    unsigned line;
};

struct section_list {
    const struct section **items;
    size_t count;
};

struct address {
    enum address_kind kind;
    const char *host; /* 127.0.0.1 unless given; an IPv6 address has no brackets */
    uint16_t port;
    const char *path; /* absolute */
    const char *text; /* for messages, such as tcp:127.0.0.1:80 */
};

struct address_list {
    const struct address *items;
    size_t count;
};

struct backoff {
    uint64_t first_ms, longest_ms; /* both 0: never pause */
};

/* Of a group or a pool. A worker has only the limit. */
struct group_rules {
    enum strategy strategy;
    enum start_order start;
    enum stop_order stop;  /* never STOP_AS_STARTED once loaded */
    uint64_t max_restarts; /* or UNLIMITED */
    uint64_t period_ms;
};

/* Of a worker, or each routee of a pool. What may differ between routees is in spec/plan.h. */
struct worker_rules {
    bool is_shell;
    uint8_t success_codes[256 / 8]; /* see section_is_success() */
    enum critical critical;
    bool trap_exit;
    bool stop_group;   /* the stop signal goes to the whole process group */
    bool listen_stdin; /* its one socket is its stdin */
    enum input input;  /* its stdin, unless that carries a socket or messages */
    bool listen_when_stopped;
    bool has_terminal;
    enum tie tie;
    enum readiness ready;
    uint64_t ready_delay_ms;
    const char *ready_pattern; /* POSIX extended */
    uint64_t ready_timeout_ms; /* or UNLIMITED */
    uint64_t start_retries;    /* or UNLIMITED: a failed start is an end like any other */
    uint64_t run_timeout_ms;   /* a one-shot's; or UNLIMITED */
    int stop_signal;
    uint64_t stop_timeout_ms;
    uint64_t errand_timeout_ms; /* for pre_start and reload_command; or UNLIMITED */
    int reload_signal;          /* or 0 */
    enum leftovers leftovers;
    const char *user;         /* null: Coppice's own */
    int umask;                /* -1: inherited */
    int listen_mode;          /* -1: what `umask` allows */
    const char *listen_owner; /* USER[:GROUP], or null */

    enum log_format log_format;
    bool log_plain;
    enum log_copy log_syslog;
    enum log_overflow log_overflow;
    uint64_t log_max_size; /* or UNLIMITED */
    uint64_t log_keep;
    int log_mode;          /* -1: 0640, less Coppice's umask */
    int stderr_log_mode;   /* -1: as `log_mode` */
    const char *log_owner; /* null: Coppice's own user */
};

/* Of a pool whose size is MIN..MAX. */
struct resizer_rules {
    uint64_t grow_at, shrink_below; /* percent of routees that are busy */
    uint64_t grow_by, shrink_by;    /* percent of the size */
    uint64_t grow_after_ms, shrink_after_ms;
};

/* Of whatever takes messages: a pool, a router, or a worker that sets `protocol`. */
struct message_rules {
    const char *function; /* FILE:NAME, or null. It speaks PROTOCOL_LIBRARY. */
    uint64_t window;
    uint64_t mailbox, mailbox_bytes;
    bool durable;
    uint64_t backlog_bytes; /* of casts on disk */
    uint64_t timeout_ms;    /* or UNLIMITED */
    uint64_t retries;
    const char *dead_letters;  /* absolute, or null */
    struct address serve;      /* ADDRESS_NONE unless set */
    uint64_t chop_interval_ms; /* tail_chopping asks one more routee this often */
    uint64_t idle_timeout_ms;  /* or UNLIMITED */
    bool remote;
    struct resizer_rules resizer;
    enum threading threading;
    enum idling idle;
    const char *state; /* absolute, or null */
};

/* The probe itself is in spec/plan.h. */
struct health_rules {
    bool has_probe;
    uint64_t interval_ms, timeout_ms, failures;
    uint64_t watchdog_ms; /* or UNLIMITED */
    uint64_t max_memory;  /* or UNLIMITED */
};

struct cpu_list {
    const uint16_t *items; /* ascending, each below MAX_CPUS */
    size_t count;          /* 0: inherited */
};

struct process_limits {
    uint64_t nofile, core;                  /* or UNLIMITED, or LIMIT_INHERITED */
    uint64_t memory, millicores, processes; /* each for its cgroup; or UNLIMITED */
    int nice;                               /* or NICE_INHERITED */
    struct cpu_list cpus;
};

struct watch_rules {
    struct glob_list watched, ignored;
};

struct section {
    enum section_kind kind;
    const char *name; /* the root's is empty */
    size_t index;     /* in spec->sections */
    struct origin origin;
    struct spec *spec;

    const struct section *parent; /* null for the root and for routers */
    struct section_list members;  /* in order */
    struct section_list after, required;
    struct section_list links; /* as declared; the other side need not name this one */

    bool autostart;
    bool is_left_out;       /* by --only: it starts with its group, but not at the boot */
    enum restart restart;   /* a pool's is that of each routee */
    struct backoff backoff; /* inheritance resolved, as for the next three */
    uint64_t backoff_reset_ms, min_uptime_ms, canary_ms;
    struct group_rules group;
    struct worker_rules worker;

    uint64_t min_size, max_size; /* a pool's */
    enum protocol protocol;      /* PROTOCOL_NONE unless it takes messages */
    enum routing routing;
    struct address_list listen;
    struct address port; /* ADDRESS_NONE unless set. Its front listens there. */
    enum port_mode port_mode;
    const struct section *front, *behind; /* each of the two names the other; else null */
    bool on_demand;
    uint64_t every_ms;           /* 0: not periodic */
    const struct cron *schedule; /* or null */
    const struct zone *zone;     /* never null if there is a schedule */
    bool catch_up;
    struct watch_rules watch;
    struct section_list routees; /* a router's: workers and pools, with globs resolved */

    /* Never null. Sections with equal values share them. */
    const struct message_rules *messages;
    const struct health_rules *health;
    const struct process_limits *limits;
    const struct templates *templates; /* private to spec/ */
};

/* A file that went into a spec. */
struct source_file {
    const char *path;
    uint64_t hash; /* hash_bytes() of its contents */
};

struct source_list {
    const struct source_file *items;
    size_t count;
};

enum config_format { FORMAT_UNKNOWN, FORMAT_NATIVE, FORMAT_SUPERVISORD, FORMAT_PROCFILE };

/* How a file is read. A zeroed one lets the file decide. */
struct dialect {
    enum config_format format;
    const char *formation; /* a Procfile's counts, such as web=2,worker=3; borrowed, or null */
    const char *only;      /* the names to start, between commas; likewise */
    const char *env_files; /* absolute paths, between newlines; likewise */
    bool is_on_terminal;   /* Coppice writes to one */
    uint64_t file_limit;   /* on descriptors, before Coppice raised its own; 0: as it is now */
    bool is_stand_in;      /* Coppice was started as `supervisord` */
    const char *overrides; /* its options, as spec/import/stand_in.h has them; borrowed, or null */
};

struct spec {
    const char *path;          /* the file's real path */
    const char *given_path;    /* absolute, with symbolic links kept: what a reload should read */
    const char *directory;     /* the file's */
    const char *name;          /* what `status` calls the tree */
    const char *socket;        /* absolute, or null */
    const char *socket_group;  /* a name or a number, or null */
    const char *state_dir;     /* absolute, or null */
    struct dialect dialect;    /* what a reload should read it with */
    enum config_format format; /* what it turned out to be */
    struct section_list sections; /* the root, the fronts, then the rest in file order */
    char *const *on_event;        /* null-terminated words, or null; runs in `directory` */
    bool exit_when_done;
    size_t front_count;
    const char *manifest; /* see spec/import/manifest.h; null unless it is a supervisord file */
    bool has_companion;
    struct source_list files;    /* the file, its includes and env files */
    struct source_list patterns; /* each `include`, with a hash of the names that it matched */
};

const struct section *spec_find(const struct spec *spec, const char *name);

/* A loaded spec has one reference. Whoever keeps a section holds one on its spec. */
struct spec *spec_retain(struct spec *spec);
void spec_release(struct spec *spec);

/* Whether it starts with the tree, if its group does. */
static inline bool section_boots(const struct section *section)
{
    return section->autostart && !section->is_left_out;
}

/* Whether its launches have a terminal or an open stdin, into which a person may type. */
static inline bool section_takes_typing(const struct section *section)
{
    const struct worker_rules *rules = &section->worker;
    return (rules->has_terminal || rules->input == INPUT_OPEN) && !rules->listen_stdin &&
           rules->tie != TIE_DIALOGUE &&
           (section->protocol == PROTOCOL_NONE || section->protocol == PROTOCOL_LIBRARY);
}

static inline bool section_is_success(const struct section *section, int code)
{
    return section->worker.success_codes[code / 8] & (1U << (code % 8));
}

extern const char *const errand_keys[ERRAND_KINDS];
/* The command itself is in spec/plan.h. */
bool section_has_errand(const struct section *section, enum errand errand);

/* Two processes of one worker may run side by side. */
static inline bool section_can_overlap(const struct section *section)
{
    return (section->kind == SECTION_POOL || section->listen.count || section->front) &&
           section->worker.ready != READY_EXIT;
}

enum section_change { SECTION_SAME, SECTION_APPLY, SECTION_RESTART };

/*
 * The strongest change between two versions of a section, inherited values and env files included.
 * Appends the keys that differ to `keys`, comma-separated, unless that is null.
 */
enum section_change section_compare(const struct section *old, const struct section *new,
                                    struct buf *keys);
/* A *release* stands for where the links on the way to a section's file lead. This is today's. */
uint64_t section_release_now(const struct section *section);
/* For a process that was started in `release` with `links`; 0 and null are those of `old`'s load.
 */
enum section_change section_compare_run(const struct section *old, uint64_t release,
                                        const char *links, const struct section *new,
                                        struct buf *keys);
/* Whether they say the same, wherever their links lead. */
bool section_reads_same(const struct section *old, const struct section *new);

#endif
