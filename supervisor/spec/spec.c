#include "spec/spec.h"

#include "spec/storage.h"

const struct section *spec_find(const struct spec *spec, const char *name)
{
    return table_get_name(&storage_of(spec)->names, name);
}

struct spec *spec_retain(struct spec *spec)
{
    storage_of(spec)->references++;
    return spec;
}

void spec_release(struct spec *spec)
{
    if (!spec)
        return;
    struct spec_storage *storage = storage_of(spec);
    if (--storage->references)
        return;
    scope_free(&storage->inherited);
    table_free(&storage->names);
    table_free(&storage->real_bases);
    table_free(&storage->links);
    buf_free(&storage->transcript);
    arena_free(&storage->arena);
    free(storage);
}

const char *const errand_keys[] = {"pre_start", "stop_command", "reload_command"};

bool section_has_errand(const struct section *section, enum errand errand)
{
    return section->templates->errands[errand];
}
