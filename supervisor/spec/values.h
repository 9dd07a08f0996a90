/*
 * The syntax of single values, once expanded. Each function returns false if the text is not such
 * a value; those that take `error` append why.
 */
#ifndef SPEC_VALUES_H
#define SPEC_VALUES_H

#include "base/quantity.h"
#include "spec/plan.h"
#include "spec/scope.h"

enum { MAX_SOCKET_PATH_BYTES = 107 };

bool parse_boolean(const char *text, bool *value);

/* What a value that may hold variables and relative paths is read against. */
struct setting_place {
    const struct scope *scope;
    const char *directory;
    struct arena *arena; /* for the result */
    struct buf *error;
};

const char *resolve_path(const char *text, const struct setting_place *place);
/* [HOST:]PORT */
bool parse_port(const char *text, const struct setting_place *place, struct address *address);
bool parse_address(const char *text, const struct setting_place *place, struct address *address);

/* These take the value as written. */
char **parse_command(const char *value, const struct setting_place *place);
bool parse_probe(const char *value, const struct setting_place *place, struct probe *probe);
/* What follows `log:`. Gives a POSIX extended expression, or null. */
const char *parse_pattern(const char *value, const struct setting_place *place);

bool is_probe(const char *text);
/* A copy to free, less the quotes if one pair holds all of it. */
NEVER_NULL char *unwrap_quotes(const char *value);

#endif
