/* From the value of a supervisord option to what it means, and on to native syntax. */
#ifndef SPEC_IMPORT_OPTIONS_H
#define SPEC_IMPORT_OPTIONS_H

#include "spec/import/import.h"
#include "spec/import/percent.h"
#include "spec/import/python_ini.h"
#include "spec/import/shlex.h"

/* The conversion of one supervisord config. */
struct conversion {
    const struct import *import;
    struct ini ini;
    const char *host;
    struct scope globals;  /* what [supervisord] sets, over Coppice's environment */
    struct scope replaced; /* the variables whose values had to be written out */
    size_t bytes;          /* of all values, once expanded */

    /* What [supervisord] gives each program. */
    const char *directory;     /* where it runs, and where its relative paths start */
    const char *log_directory; /* or null */
    const char *identifier;
    uint64_t log_secret;
    unsigned log_umask; /* its own */
    bool strips_ansi, has_listener;
    const struct ini_option *user, *umask, *file_limit;
    const char *server_url; /* or null */
    /* A listener or supervisord's own command expects `startsecs` and `startretries` to the letter.
     */
    bool is_strict;

    struct buf manifest; /* see manifest.h */
};

/* A section that is being read. */
struct reading {
    struct conversion *conversion;
    const struct ini_section *section;
    struct percent_names names;
    struct scope theirs; /* what %(ENV_X)s sees */
    struct scope ours;   /* what ${X} will see */
    struct arena arena;  /* for results */
    bool is_aside;       /* what is read does not go into the native file */
};

/* A word as it is now, and with marks where a variable can go on standing for its value. */
struct word {
    const char *text, *marked;
};

typedef VEC(struct word) word_list;

/* `section` may be null, and then has no options. */
void reading_open(struct reading *reading, struct conversion *conversion,
                  const struct ini_section *section);
void reading_close(struct reading *reading);

const struct ini_option *option_find(const struct reading *reading, const char *key);

/* Each of these reports a bad value. It then gives null or the fallback, as for a null option. */
const char *option_text(struct reading *reading, const struct ini_option *option);
bool option_boolean(struct reading *reading, const struct ini_option *option, bool fallback);
int64_t option_integer(struct reading *reading, const struct ini_option *option, int64_t fallback);
/* For a number that people make huge to mean "no limit". */
int64_t option_at_most(struct reading *reading, const struct ini_option *option, int64_t fallback,
                       int64_t most);
uint64_t option_size(struct reading *reading, const struct ini_option *option, uint64_t fallback);
struct word option_word(struct reading *reading, const struct ini_option *option);
/* Appends to `words`. Returns false, and appends nothing, after an error. */
bool option_words(struct reading *reading, const struct ini_option *option, splitter *split,
                  word_list *words);

void option_error(const struct reading *reading, const struct ini_option *option,
                  const char *format, ...) PRINTF_LIKE(3, 4);
void option_warning(const struct reading *reading, const struct ini_option *option,
                    const char *format, ...) PRINTF_LIKE(3, 4);

/* Appends a native word that has the value of a marked one. */
void word_write(struct reading *reading, const char *marked, struct buf *out);
/* Adds a native key that takes the place and comments of `option`, which may be null. */
void put_key(struct reading *reading, struct raw_section *out, const char *key,
             const struct ini_option *option, const char *format, ...) PRINTF_LIKE(5, 6);
/* The same for one marked word. Does nothing if that is null. */
void put_word(struct reading *reading, struct raw_section *out, const char *key,
              const struct ini_option *option, const char *marked);
/* Adds `env` keys for `environment`, whose variables later values then see. */
void put_environment(struct reading *reading, struct raw_section *out);

#endif
