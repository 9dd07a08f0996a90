/* The parts of a supervisord config that do not become native keys. */
#ifndef SPEC_IMPORT_LEFTOVERS_H
#define SPEC_IMPORT_LEFTOVERS_H

#include "spec/import/options.h"

/* Accounts for each with an error, a warning, or a note in the converted file. */
void account_for_leftovers(struct conversion *conversion);

#endif
