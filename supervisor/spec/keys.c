#include "spec/keys.h"

#include <string.h>

#include "base/suggest.h"
#include "spec/characters.h"
#include "spec/storage.h"

const char *const section_kind_names[] = {"group", "worker", "pool", "router", NULL};
const char *const restart_names[] = {"permanent", "transient", "temporary", NULL};
const char *const threading_names[] = {"shared", "shared_network", "dedicated", NULL};
const char *const idling_names[] = {"block", "backoff", "yield", "spin", NULL};
const char *const strategy_names[] = {"one_for_one", "one_for_all", "rest_for_one", "escalate",
                                      NULL};
static const char *const orders[] = {"sequential", "parallel", "staggered", NULL};
static const char *const stop_orders[] = {"", "reverse", "together", "reverse_at_shutdown", NULL};
static const char *const log_formats[] = {"", "prefixed", "raw", "timestamped", "json", NULL};
static const char *const copies[] = {"none", "stdout", "stderr", "both", NULL};
static const char *const leftover_fates[] = {"end", "keep", NULL};
static const char *const inputs[] = {"null", "open", NULL};
static const char *const overflows[] = {"wait", "drop", NULL};
static const char *const protocols[] = {"none", "lines", "tagged", "json", "library", NULL};
const char *const port_mode_names[] = {"http", "tcp", NULL};
const char *const routing_names[] = {
    "none",      "round_robin",    "smallest_mailbox", "balancing", "random", "consistent_hash",
    "broadcast", "scatter_gather", "tail_chopping",    NULL};

enum {
    PROCESSES = FOR_WORKER | FOR_POOL,
    SUPERVISORS = FOR_ROOT | FOR_GROUP | FOR_POOL,
    MEMBERS = FOR_GROUP | PROCESSES,
    TREE = FOR_ROOT | MEMBERS,
    MAILBOXES = PROCESSES | FOR_ROUTER,
    ROUTERS = FOR_POOL | FOR_ROUTER,
};

#define YEAR_MS (UINT64_C(365) * 86400000)

#define FIELD(where, holder, member) \
    .home = (where), .offset = offsetof(holder, member), .size = sizeof(((holder *)0)->member)
#define SECTION(member) FIELD(IN_SECTION, struct section, member)
#define MESSAGES(member) FIELD(IN_MESSAGES, struct message_rules, member)
#define HEALTH(member) FIELD(IN_HEALTH, struct health_rules, member)
#define LIMITS(member) FIELD(IN_LIMITS, struct process_limits, member)
#define TEMPLATES(member) FIELD(IN_TEMPLATES, struct templates, member)
#define SPEC(member) FIELD(IN_SPEC, struct spec, member)
#define RANGE(low, high) .least = (low), .most = (high)
#define KEY(key, where, value_type, change, default_text, ...)                 \
    {                                                                          \
        .name = #key, .sections = (where), .type = VALUE_##value_type,         \
        .on_change = SECTION_##change, .fallback = (default_text), __VA_ARGS__ \
    }
#define PASSED_DOWN(key, ...) KEY(key, TREE, __VA_ARGS__, .is_inherited = true)

const struct key config_keys[] = {
    KEY(name, FOR_ROOT, TEXT, APPLY, NULL, SPEC(name)),
    KEY(socket, FOR_ROOT, PATH, APPLY, NULL, SPEC(socket)),
    KEY(socket_group, FOR_ROOT, TEXT, APPLY, NULL, SPEC(socket_group)),
    KEY(state_dir, FOR_ROOT, PATH, APPLY, NULL, SPEC(state_dir)),
    KEY(include, FOR_ROOT, INCLUDE, SAME, NULL, SPEC(patterns)),
    KEY(on_event, FOR_ROOT, HOOK, APPLY, NULL, SPEC(on_event)),
    KEY(exit_when_done, FOR_ROOT, BOOLEAN, APPLY, NULL, SPEC(exit_when_done)),

    KEY(command, PROCESSES, COMMAND, RESTART, NULL, TEMPLATES(command)),
    KEY(shell, PROCESSES, SHELL, RESTART, NULL, TEMPLATES(command)),
    PASSED_DOWN(directory, DIRECTORY, RESTART, NULL, TEMPLATES(directory)),
    KEY(relative_to, TREE | FOR_ROUTER, BASE, SAME, NULL, TEMPLATES(base)),
    KEY(env, TREE, ENV, RESTART, NULL, TEMPLATES(env)),
    KEY(env_file, TREE, ENV_FILE, RESTART, NULL, TEMPLATES(env)),
    KEY(plain_env_file, TREE, ENV_FILE, RESTART, NULL, TEMPLATES(env)),
    PASSED_DOWN(stdin, KEYWORD, RESTART, "null", SECTION(worker.input), .keywords = inputs),
    PASSED_DOWN(tty, BOOLEAN, RESTART, "false", SECTION(worker.has_terminal)),
    PASSED_DOWN(user, TEXT, RESTART, NULL, SECTION(worker.user)),
    KEY(umask, PROCESSES, UMASK, RESTART, NULL, SECTION(worker.umask)),
    KEY(limit_nofile, PROCESSES, COUNT, RESTART, NULL, LIMITS(nofile), RANGE(0, UNLIMITED)),
    KEY(limit_core, PROCESSES, SIZE, RESTART, NULL, LIMITS(core), RANGE(0, UNLIMITED)),
    KEY(limit_memory, PROCESSES, SIZE, RESTART, "none", LIMITS(memory), RANGE(1 << 20, UNLIMITED)),
    KEY(limit_cpu, PROCESSES, CORES, RESTART, "none", LIMITS(millicores), RANGE(10, UNLIMITED)),
    KEY(limit_processes, PROCESSES, COUNT, RESTART, "none", LIMITS(processes), RANGE(1, UNLIMITED)),
    KEY(nice, PROCESSES, NICE, RESTART, NULL, LIMITS(nice)),
    KEY(cpus, PROCESSES, CPUS, RESTART, NULL, LIMITS(cpus)),

    KEY(autostart, MEMBERS, BOOLEAN, APPLY, "true", SECTION(autostart)),
    KEY(ready, PROCESSES, READY, RESTART, "spawn", TEMPLATES(ready_probe)),
    KEY(ready_timeout, PROCESSES, DURATION, APPLY, "90s", SECTION(worker.ready_timeout_ms),
        RANGE(1, UNLIMITED)),
    KEY(pid_file, PROCESSES, PID_FILE, RESTART, NULL, TEMPLATES(pid_file)),
    KEY(leftovers, PROCESSES, KEYWORD, RESTART, "end", SECTION(worker.leftovers),
        .keywords = leftover_fates),
    KEY(pre_start, PROCESSES, ERRAND, APPLY, NULL, TEMPLATES(errands[ERRAND_PRE_START])),
    KEY(reload_command, PROCESSES, ERRAND, APPLY, NULL, TEMPLATES(errands[ERRAND_RELOAD])),
    KEY(reload_signal, PROCESSES, SIGNAL, APPLY, NULL, SECTION(worker.reload_signal)),
    PASSED_DOWN(stop_command, ERRAND, APPLY, NULL, TEMPLATES(errands[ERRAND_STOP])),
    PASSED_DOWN(stop_signal, SIGNAL, APPLY, "TERM", SECTION(worker.stop_signal)),
    PASSED_DOWN(stop_timeout, DURATION, APPLY, "10s", SECTION(worker.stop_timeout_ms),
                RANGE(0, YEAR_MS)),
    PASSED_DOWN(stop_group, BOOLEAN, APPLY, "false", SECTION(worker.stop_group)),
    KEY(restart, MEMBERS, KEYWORD, APPLY, "permanent", SECTION(restart), .keywords = restart_names),
    KEY(start_retries, PROCESSES, COUNT, APPLY, "unlimited", SECTION(worker.start_retries),
        RANGE(0, UNLIMITED)),
    KEY(success_codes, PROCESSES, CODES, APPLY, "0", SECTION(worker.success_codes)),
    KEY(critical, FOR_WORKER, CRITICAL, APPLY, "false", SECTION(worker.critical)),
    PASSED_DOWN(backoff, BACKOFF, APPLY, "100ms..30s", SECTION(backoff)),
    PASSED_DOWN(backoff_reset, DURATION, APPLY, "10s", SECTION(backoff_reset_ms),
                RANGE(0, YEAR_MS)),
    PASSED_DOWN(min_uptime, DURATION, APPLY, "1s", SECTION(min_uptime_ms), RANGE(0, YEAR_MS)),
    PASSED_DOWN(canary, DURATION, APPLY, "10s", SECTION(canary_ms), RANGE(0, YEAR_MS)),
    KEY(port, PROCESSES, PORT, RESTART, NULL, SECTION(port)),
    KEY(port_mode, PROCESSES, KEYWORD, RESTART, "http", SECTION(port_mode),
        .keywords = port_mode_names, .need = NEEDS_PORT),
    KEY(listen, PROCESSES, ADDRESSES, RESTART, NULL, SECTION(listen)),
    KEY(listen_stdin, PROCESSES, BOOLEAN, RESTART, "false", SECTION(worker.listen_stdin)),
    KEY(listen_mode, PROCESSES, UMASK, APPLY, NULL, SECTION(worker.listen_mode)),
    KEY(listen_owner, PROCESSES, TEXT, APPLY, NULL, SECTION(worker.listen_owner)),
    KEY(listen_when_stopped, PROCESSES, BOOLEAN, APPLY, "true",
        SECTION(worker.listen_when_stopped)),
    KEY(on_demand, PROCESSES, BOOLEAN, APPLY, "false", SECTION(on_demand)),
    KEY(idle_timeout, PROCESSES, DURATION, APPLY, "none", MESSAGES(idle_timeout_ms),
        RANGE(1, UNLIMITED), .need = NEEDS_LOAD),
    KEY(every, PROCESSES, DURATION, APPLY, NULL, SECTION(every_ms), RANGE(1, YEAR_MS)),
    KEY(schedule, PROCESSES, SCHEDULE, APPLY, NULL, SECTION(schedule)),
    PASSED_DOWN(timezone, ZONE, APPLY, NULL, SECTION(zone)),
    KEY(catch_up, PROCESSES, BOOLEAN, APPLY, "false", SECTION(catch_up), .need = NEEDS_SCHEDULE),
    KEY(run_timeout, PROCESSES, DURATION, APPLY, "none", SECTION(worker.run_timeout_ms),
        RANGE(1, UNLIMITED)),
    KEY(watch, PROCESSES, GLOBS, APPLY, NULL, SECTION(watch.watched)),
    KEY(watch_ignore, PROCESSES, GLOBS, APPLY, NULL, SECTION(watch.ignored), .need = NEEDS_WATCH),

    PASSED_DOWN(log, LOG, RESTART, "stdout", TEMPLATES(log)),
    PASSED_DOWN(stderr_log, STDERR_LOG, RESTART, NULL, TEMPLATES(stderr_log)),
    PASSED_DOWN(log_syslog, KEYWORD, RESTART, "none", SECTION(worker.log_syslog),
                .keywords = copies),
    PASSED_DOWN(log_max_size, SIZE, APPLY, "64MB", SECTION(worker.log_max_size),
                RANGE(1, UNLIMITED)),
    PASSED_DOWN(log_keep, COUNT, APPLY, "5", SECTION(worker.log_keep), RANGE(0, 10000)),
    PASSED_DOWN(log_mode, UMASK, APPLY, NULL, SECTION(worker.log_mode)),
    PASSED_DOWN(stderr_log_mode, UMASK, APPLY, NULL, SECTION(worker.stderr_log_mode)),
    PASSED_DOWN(log_owner, TEXT, RESTART, NULL, SECTION(worker.log_owner)),
    PASSED_DOWN(log_format, KEYWORD, APPLY, NULL, SECTION(worker.log_format),
                .keywords = log_formats),
    PASSED_DOWN(log_plain, BOOLEAN, APPLY, "false", SECTION(worker.log_plain)),
    PASSED_DOWN(log_overflow, KEYWORD, APPLY, "wait", SECTION(worker.log_overflow),
                .keywords = overflows),

    KEY(health, PROCESSES, HEALTH, APPLY, NULL, TEMPLATES(health_probe)),
    KEY(health_interval, PROCESSES, DURATION, APPLY, "10s", HEALTH(interval_ms), RANGE(1, YEAR_MS),
        .need = NEEDS_HEALTH),
    KEY(health_timeout, PROCESSES, DURATION, APPLY, "5s", HEALTH(timeout_ms), RANGE(1, YEAR_MS),
        .need = NEEDS_HEALTH),
    KEY(health_failures, PROCESSES, COUNT, APPLY, "3", HEALTH(failures), RANGE(1, 1000000),
        .need = NEEDS_HEALTH),
    KEY(watchdog, PROCESSES, DURATION, RESTART, "none", HEALTH(watchdog_ms), RANGE(1, UNLIMITED)),
    KEY(max_memory, PROCESSES, SIZE, APPLY, "none", HEALTH(max_memory), RANGE(64 << 10, UNLIMITED)),

    KEY(group, MEMBERS, PARENT, RESTART, NULL, SECTION(parent)),
    KEY(strategy, SUPERVISORS, KEYWORD, APPLY, "one_for_one", SECTION(group.strategy),
        .keywords = strategy_names),
    KEY(start, FOR_ROOT | FOR_GROUP, KEYWORD, APPLY, "sequential", SECTION(group.start),
        .keywords = orders),
    KEY(stop_order, FOR_ROOT | FOR_GROUP, KEYWORD, APPLY, NULL, SECTION(group.stop),
        .keywords = stop_orders),
    KEY(max_restarts, TREE, COUNT, APPLY, "unlimited", SECTION(group.max_restarts),
        RANGE(0, UNLIMITED)),
    KEY(max_seconds, TREE, DURATION, APPLY, "60", SECTION(group.period_ms), RANGE(1, YEAR_MS)),
    KEY(after, MEMBERS, NAMES, APPLY, NULL, SECTION(after)),
    KEY(requires, MEMBERS, NAMES, APPLY, NULL, SECTION(required)),
    KEY(links, FOR_WORKER, NAMES, APPLY, NULL, SECTION(links)),
    KEY(trap_exit, PROCESSES, BOOLEAN, RESTART, "false", SECTION(worker.trap_exit)),

    KEY(size, FOR_POOL, POOL_SIZE, APPLY, "1", SECTION(min_size)),
    KEY(routing, ROUTERS, KEYWORD, APPLY, "none", SECTION(routing), .keywords = routing_names),
    KEY(routees, FOR_ROUTER, NAMES, APPLY, NULL, SECTION(routees)),
    KEY(function, PROCESSES, TEXT, RESTART, NULL, MESSAGES(function)),
    KEY(protocol, PROCESSES, KEYWORD, RESTART, "none", SECTION(protocol), .keywords = protocols),
    KEY(serve, MAILBOXES, ADDRESS, APPLY, NULL, MESSAGES(serve)),
    KEY(window, PROCESSES, COUNT, APPLY, "1", MESSAGES(window), RANGE(1, 65536),
        .need = NEEDS_LOAD),
    KEY(mailbox, MAILBOXES, COUNT, APPLY, "1024", MESSAGES(mailbox), RANGE(1, 1 << 20),
        .need = NEEDS_MESSAGES),
    KEY(mailbox_size, MAILBOXES, SIZE, APPLY, "64MB", MESSAGES(mailbox_bytes),
        RANGE(1, UINT64_C(1) << 40), .need = NEEDS_MESSAGES),
    KEY(timeout, PROCESSES, DURATION, APPLY, "none", MESSAGES(timeout_ms), RANGE(1, UNLIMITED),
        .need = NEEDS_MESSAGES),
    KEY(retries, MAILBOXES, COUNT, APPLY, "0", MESSAGES(retries), RANGE(0, 1000),
        .need = NEEDS_MESSAGES),
    KEY(dead_letters, MAILBOXES, PATH, APPLY, NULL, MESSAGES(dead_letters), .need = NEEDS_MESSAGES),
    KEY(durable, MAILBOXES, BOOLEAN, APPLY, "true", MESSAGES(durable), .need = NEEDS_MESSAGES),
    KEY(backlog_size, MAILBOXES, SIZE, APPLY, "1GB", MESSAGES(backlog_bytes),
        RANGE(1, UINT64_C(1) << 40), .need = NEEDS_MESSAGES),
    KEY(remote, PROCESSES, BOOLEAN, APPLY, "false", MESSAGES(remote), .need = NEEDS_MESSAGES),
    KEY(tail_chopping_interval, ROUTERS, DURATION, APPLY, "10ms", MESSAGES(chop_interval_ms),
        RANGE(1, YEAR_MS), .need = NEEDS_TAIL_CHOPPING),

    KEY(grow_at, FOR_POOL, PERCENT, APPLY, "100%", MESSAGES(resizer.grow_at), RANGE(1, 100),
        .need = NEEDS_RESIZING),
    KEY(grow_by, FOR_POOL, PERCENT, APPLY, "20%", MESSAGES(resizer.grow_by), RANGE(1, 1000),
        .need = NEEDS_RESIZING),
    KEY(grow_after, FOR_POOL, DURATION, APPLY, "100ms", MESSAGES(resizer.grow_after_ms),
        RANGE(1, YEAR_MS), .need = NEEDS_RESIZING),
    KEY(shrink_below, FOR_POOL, PERCENT, APPLY, "30%", MESSAGES(resizer.shrink_below),
        RANGE(1, 100), .need = NEEDS_RESIZING),
    KEY(shrink_by, FOR_POOL, PERCENT, APPLY, "10%", MESSAGES(resizer.shrink_by), RANGE(1, 100),
        .need = NEEDS_RESIZING),
    KEY(shrink_after, FOR_POOL, DURATION, APPLY, "5s", MESSAGES(resizer.shrink_after_ms),
        RANGE(1, YEAR_MS), .need = NEEDS_RESIZING),

    KEY(threading, PROCESSES, KEYWORD, RESTART, "shared", MESSAGES(threading),
        .keywords = threading_names, .need = NEEDS_LIBRARY),
    KEY(idle, PROCESSES, KEYWORD, RESTART, "block", MESSAGES(idle), .keywords = idling_names,
        .need = NEEDS_LIBRARY),
    KEY(state, PROCESSES, PATH, RESTART, NULL, MESSAGES(state)),
};

const size_t config_key_count = COUNT_OF(config_keys);
_Static_assert(COUNT_OF(config_keys) <= MAX_KEYS, "raise MAX_KEYS");

/* What other tools call the same thing. */
static const struct {
    const char *theirs, *ours;
} synonyms[] = {
    {"autorestart", "restart"},
    {"cmd", "command"},
    {"exec", "command"},
    {"execstart", "command"},
    {"execstartpre", "pre_start"},
    {"execstop", "stop_command"},
    {"execreload", "reload_command"},
    {"script", "command"},
    {"run", "command"},
    {"args", "command"},
    {"cwd", "directory"},
    {"workdir", "directory"},
    {"working_dir", "directory"},
    {"environment", "env"},
    {"depends_on", "requires"},
    {"depends", "requires"},
    {"needs", "requires"},
    {"numprocs", "size"},
    {"instances", "size"},
    {"replicas", "size"},
    {"exitcodes", "success_codes"},
    {"stopwaitsecs", "stop_timeout"},
    {"stdout_logfile", "log"},
    {"stdout_log", "log"},
    {"logfile", "log"},
    {"log_file", "log"},
    {"stderr_logfile", "stderr_log"},
    {"startsecs", "ready"},
    {"startretries", "start_retries"},
    {"priority", "after"},
    {"parent", "group"},
    {"cron", "schedule"},
    {"cron_restart", "schedule"},
    {"tz", "timezone"},
    {"is_tty", "tty"},
    {"terminal", "tty"},
    {"healthcheck", "health"},
    {"ignore_watch", "watch_ignore"},
};

const struct key *key_find(const char *name)
{
    for (const struct key *key = config_keys; key < config_keys + config_key_count; key++)
        if (*key->name == *name && !strcmp(key->name, name))
            return key;
    return NULL;
}

bool key_repeats(const struct key *key)
{
    return key->type == VALUE_ENV || key->type == VALUE_ENV_FILE || key->type == VALUE_NAMES ||
           key->type == VALUE_ADDRESSES || key->type == VALUE_GLOBS || key->type == VALUE_INCLUDE;
}

void *key_field(const struct key *key, const struct section *section)
{
    const void *homes[] = {
        [IN_SECTION] = section,        [IN_MESSAGES] = section->messages,
        [IN_HEALTH] = section->health, [IN_LIMITS] = section->limits,
        [IN_SPEC] = section->spec,     [IN_TEMPLATES] = section->templates,
    };
    return (char *)homes[key->home] + key->offset;
}

unsigned section_bit(const struct section *section)
{
    return section->index ? (unsigned)FOR_GROUP << section->kind : FOR_ROOT;
}

void section_header(const struct section *section, struct buf *out)
{
    if (section->index)
        buf_printf(out, "[%s:%s]", section_kind_names[section->kind], section->name);
    else
        buf_puts(out, "[supervisor]");
}

static void append_homes(const struct key *key, struct buf *out)
{
    static const char *const headers[] = {"[supervisor]", "[group:NAME]", "[worker:NAME]",
                                          "[pool:NAME]", "[router:NAME]"};
    unsigned left = key->sections;
    for (unsigned bit = 0; left; bit++) {
        if (!(left & 1U << bit))
            continue;
        bool is_first = left == key->sections;
        left &= ~(1U << bit);
        buf_printf(out, "%s%s", is_first ? "" : left ? ", " : " or ", headers[bit]);
    }
}

const struct key *key_guess(const char *name, unsigned section)
{
    for (size_t i = 0; i < COUNT_OF(synonyms); i++)
        if (!strcmp(name, synonyms[i].theirs))
            return key_find(synonyms[i].ours);
    struct guess here = {.typed = name}, elsewhere = {.typed = name};
    for (const struct key *key = config_keys; key < config_keys + config_key_count; key++)
        guess_offer(key->sections & section ? &here : &elsewhere, key->name);
    if (elsewhere.best && (!here.best || elsewhere.distance < here.distance))
        return key_find(elsewhere.best);
    return here.best ? key_find(here.best) : NULL;
}

void key_explain(const char *name, const struct section *section, struct buf *out)
{
    const struct key *key = key_find(name);
    buf_printf(out, key ? "\"%.80s\" does not belong in " : "unknown key \"%.80s\" in ", name);
    section_header(section, out);
    if (key) {
        buf_puts(out, "; it is a key of ");
        append_homes(key, out);
        return;
    }
    key = key_guess(name, section_bit(section));
    if (!key && (!strcmp(name, "members") || !strcmp(name, "programs"))) {
        buf_printf(out, "; write `group = %s` in each member instead", section->name);
    } else if (*name == '_') {
        /* A folded --option. */
        buf_puts(out, "; to continue the line above, end it with \\");
    } else if (!key && strpbrk(name, BLANKS)) {
        buf_puts(out, "; is an = missing, or a \\ at the end of the line above?");
    } else if (!key) {
        buf_puts(out, "; docs/config.md lists every key");
    } else if (key->sections & section_bit(section)) {
        buf_printf(out, "; did you mean \"%s\"?", key->name);
    } else {
        buf_printf(out, "; did you mean \"%s\", a key of ", key->name);
        append_homes(key, out);
        buf_putc(out, '?');
    }
}
