/*
 * The symbolic links through which a process reaches its code, such as /srv/current. A list of them
 * is text: each link on a line, and on the next where it led.
 */
#ifndef SPEC_RELEASE_H
#define SPEC_RELEASE_H

#include "base/bytes.h"
#include "spec/plan.h"

/* Those on the way to its directory and program, and for a server its arguments. A string to free.
 */
NEVER_NULL char *release_list_links(const struct section *section, const struct plan *plan);
/* While its spec is being loaded: remembers where the section's links lead. */
void release_note_links(const struct section *section, const struct plan *plan);
/*
 * The first of `links` that led elsewhere when `new` was loaded; empty if none did. Null stands for
 * those with which `old` was loaded.
 */
struct bytes release_find_move(const struct section *old, const char *links,
                               const struct section *new);
/* Where one of the links has moved since, the plan's paths go to where it led then. */
void release_pin(struct plan *plan, const struct section *section, const char *links);

#endif
