/* Carries out the `env` lines and env files of a section and its groups. */
#ifndef SPEC_ASSIGN_H
#define SPEC_ASSIGN_H

#include "spec/storage.h"

/* `diagnostics` may be null. */
void assign_all(const struct section *section, struct scope *scope,
                struct diagnostics *diagnostics);

/* The same values, but those that sections share lie in outer scopes, which last until forgotten.
 */
void assign_while_loading(const struct section *section, bool has_user, struct scope *scope,
                          struct diagnostics *diagnostics);
void assign_forget_layers(struct spec_storage *storage);

#endif
