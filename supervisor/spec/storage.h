/* The parts of a spec that only spec/ sees. */
#ifndef SPEC_STORAGE_H
#define SPEC_STORAGE_H

#include "spec/document.h"
#include "spec/env_file.h"
#include "spec/obstacle.h"
#include "spec/plan.h"
#include "spec/scope.h"

/* It may have been passed down from a file in another directory. */
struct path_template {
    const char *text, *base;
};

/* Values as written, for plan_make() to expand. Null where the file gives none. */
struct templates {
    const char *base; /* where relative paths start */
    struct path_template directory, log, stderr_log;
    const char *command, *ready_probe, *health_probe;
    const char *server_url;  /* for $SUPERVISOR_SERVER_URL */
    bool inherits_directory; /* it runs where supervisord does, whatever its user may enter */
    const char *errands[ERRAND_KINDS], *pid_file;
    struct {
        const struct env_block *items;
        size_t count;
    } env; /* its own; a group's are found through `parent` */
};

struct spec_storage {
    struct spec spec;
    size_t references;
    struct arena arena;
    struct table names;
    struct scope inherited;
    struct table real_bases; /* where each `base` led when it was loaded */
    struct table links;      /* by section: its list of spec/release.h at that time */
    struct obstacle_list obstacles;
    struct table layers; /* of variables, while it is being loaded */
    struct table zones;  /* by name, likewise */
    struct buf transcript;
};

static inline struct spec_storage *storage_of(const struct spec *spec)
{
    return CONTAINER_OF(spec, struct spec_storage, spec);
}

static inline bool runs_processes(const struct section *section)
{
    return section->kind == SECTION_WORKER || section->kind == SECTION_POOL;
}

/* The root's is only a default for its workers: `on_event` runs as Coppice does. */
static inline const char *section_user(const struct section *section)
{
    return runs_processes(section) ? section->worker.user : NULL;
}

/* The instance that stands for a section when one is enough. */
static inline unsigned first_instance(const struct section *section)
{
    return section->kind == SECTION_POOL;
}

/* What the keys that are the same for all routees can see. Faults are left for plan_draft(). */
void scope_of_section(const struct section *section, struct scope *scope);

/*
 * A plan with no `envp`, whose cost does not depend on the inherited environment. What is bad is
 * left zeroed, and reported at its line in `raw`. That is given only while the spec is being
 * loaded, and then `file_env` may lack all but PATH of what the section shares with others.
 */
NEVER_NULL struct plan *plan_draft(const struct section *section, unsigned instance,
                                   char *const *defaults, const struct raw_section *raw,
                                   struct diagnostics *diagnostics);

#endif
