/* Every key of a native file. The table drives parsing, defaults, hints and the reload diff. */
#ifndef SPEC_KEYS_H
#define SPEC_KEYS_H

#include "spec/spec.h"

/* The sections that take a key, as bits. */
enum {
    FOR_ROOT = 1 << 0,
    FOR_GROUP = 1 << 1,
    FOR_WORKER = 1 << 2,
    FOR_POOL = 1 << 3,
    FOR_ROUTER = 1 << 4,
};

enum { MAX_KEYS = 128 };

enum value_type {
    /* A uint64_t between the key's `least` and `most`. */
    VALUE_COUNT,
    VALUE_PERCENT,
    VALUE_DURATION,
    VALUE_SIZE,
    VALUE_CORES, /* in thousandths */

    VALUE_BOOLEAN,
    VALUE_KEYWORD,
    VALUE_CRITICAL,
    VALUE_SIGNAL,
    VALUE_UMASK,
    VALUE_NICE,
    VALUE_BACKOFF,
    VALUE_POOL_SIZE,
    VALUE_TEXT,
    VALUE_PATH,
    VALUE_ADDRESS,
    VALUE_ADDRESSES,
    VALUE_PORT,
    VALUE_CODES,
    VALUE_CPUS,
    VALUE_HOOK,
    VALUE_SCHEDULE,
    VALUE_ZONE,
    VALUE_GLOBS,

    /* Kept as written, since they may differ between routees. */
    VALUE_COMMAND,
    VALUE_SHELL,
    VALUE_DIRECTORY,
    VALUE_LOG,
    VALUE_STDERR_LOG,
    VALUE_READY,
    VALUE_HEALTH,
    VALUE_ERRAND,
    VALUE_PID_FILE,

    /* Read in a pass of their own. */
    VALUE_ENV,
    VALUE_ENV_FILE,
    VALUE_PARENT,
    VALUE_NAMES,
    VALUE_INCLUDE,
    VALUE_BASE,
};

/* The struct that holds a key's field. */
enum key_home { IN_SECTION, IN_MESSAGES, IN_HEALTH, IN_LIMITS, IN_TEMPLATES, IN_SPEC };

/* What a key does nothing without. */
enum key_need {
    NEEDS_NOTHING,
    NEEDS_MESSAGES,
    NEEDS_PORT,
    NEEDS_LOAD, /* messages or a port */
    NEEDS_LIBRARY,
    NEEDS_RESIZING,
    NEEDS_TAIL_CHOPPING,
    NEEDS_HEALTH,
    NEEDS_SCHEDULE,
    NEEDS_WATCH,
};

struct key {
    const char *name;
    unsigned sections;
    enum value_type type;
    enum key_home home;
    enum section_change on_change;
    size_t offset, size;
    const char *fallback; /* the default, as a file would give it; null if there is no such text */
    uint64_t least, most; /* `most` is UNLIMITED if "unlimited" is a value */
    const char *const *keywords; /* by the enum's values, null-terminated; "" for a gap */
    enum key_need need;
    bool is_inherited; /* its default is the value in the group above */
};

extern const struct key config_keys[];
extern const size_t config_key_count;

/* `name` is folded. Null if there is no such key. */
const struct key *key_find(const char *name);
/* The key that a mistyped one likely stands for, preferring those of `section`, a FOR_ bit. */
const struct key *key_guess(const char *name, unsigned section);
bool key_repeats(const struct key *key);
/* Writable only while the section is being built. */
void *key_field(const struct key *key, const struct section *section);
/* Its FOR_ bit. */
unsigned section_bit(const struct section *section);

/* For a key that is unknown or misplaced: appends a sentence that names the likely intent. */
void key_explain(const char *name, const struct section *section, struct buf *out);
/* Appends [worker:web] or the like. */
void section_header(const struct section *section, struct buf *out);

/* Keywords, by the value of their enum. */
extern const char *const section_kind_names[];
extern const char *const restart_names[];
extern const char *const strategy_names[];
extern const char *const routing_names[];
extern const char *const port_mode_names[];
extern const char *const threading_names[];
extern const char *const idling_names[];

#endif
