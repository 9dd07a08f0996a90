/* Whether this machine has what a config names. It may have it later, so these only warn. */
#ifndef SPEC_HOST_H
#define SPEC_HOST_H

#include "spec/document.h"
#include "spec/obstacle.h"
#include "spec/plan.h"

/* Remembers its answers. Zero all but the first two fields. */
struct host {
    const char *inherited_path; /* $PATH, or null */
    struct arena *lasting;      /* for the text of obstacles */
    struct table users, programs;
    VEC(struct obstacle) obstacles;
    struct arena arena;
};

/* HOME, USER and LOGNAME, for plan_make(). Null if `user` is null or unknown. */
char *const *host_user_variables(struct host *host, const char *user);
/* The file that a start in `directory` would run, which the caller frees, or null. */
char *host_find_program(const char *directory, const char *search, const char *program);
void host_check(struct host *host, const struct section *section, const struct plan *plan,
                const struct raw_section *raw, struct diagnostics *diagnostics);
void host_free(struct host *host);

#endif
