/* From a key's value to its field. */
#ifndef SPEC_SETTINGS_H
#define SPEC_SETTINGS_H

#include "spec/keys.h"
#include "spec/values.h"

/*
 * Sets the key's field in a section that is being built, or appends why not to `place->error`.
 * Does nothing for the keys that are read in a pass of their own.
 */
void setting_apply(const struct key *key, const char *value, struct section *section,
                   const struct setting_place *place);

#endif
