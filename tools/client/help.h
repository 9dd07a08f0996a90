/* Help, made from the verb table. */
#ifndef CLI_HELP_H
#define CLI_HELP_H

#include <stdio.h>

#include "client/verb.h"

enum common_option {
    OPTION_TIMEOUT,
    OPTION_JSON,
    OPTION_NO_WAIT,
    OPTION_HELP,
    OPTION_VERSION,
    COMMON_OPTIONS,
};

extern const struct verb_option common_options[COMMON_OPTIONS];

bool verb_takes(const struct verb *verb, enum common_option option);

void print_overview(FILE *out);
void print_verb_help(const struct verb *verb);

#endif
