#include "spec/assign.h"

#include "spec/characters.h"
#include "spec/words.h"

static void check_assignment(const struct words *words, const char *word, struct origin origin,
                             struct diagnostics *diagnostics)
{
    int length = (int)strcspn(word, "=");
    if (words->error.length && word[length])
        report_error(diagnostics, origin, "env %.*s: %.*s", length, word, (int)words->error.length,
                     words->error.data);
    else if (words->error.length)
        report_error(diagnostics, origin, "env: %.*s", (int)words->error.length, words->error.data);
    else if (!word[length] || !is_env_name(word, (size_t)length))
        report_error(diagnostics, origin,
                     "env: \"%.40s\" is not NAME=VALUE; put no space around the =, and quote a "
                     "value that has spaces",
                     word);
    else if (words->may_hold_another)
        report_warning(diagnostics, origin,
                       "env: the comma and what follows are part of %.*s; put a space between "
                       "variables, or quote the value if that is meant",
                       length, word);
}

static void assign(const struct env_line *line, struct scope *scope,
                   struct diagnostics *diagnostics)
{
    const char *rest = after_prefix(line->value, "export");
    rest = rest && is_blank(*rest) ? rest : line->value;
    struct words words = {.rest = rest, .splitting = SPLIT_ASSIGNMENTS, .scope = scope};
    for (const char *word; scope->bytes <= MAX_ENVIRONMENT_BYTES && (word = words_next(&words));) {
        if (diagnostics)
            check_assignment(&words, word, line->origin, diagnostics);
        /* Where the fault has been reported, each use of the variable need not be. */
        if (strchr(word, '='))
            scope_put(scope, word, RANK_FILE)->is_broken = words.error.length && !diagnostics;
        if (scope->bytes > MAX_ENVIRONMENT_BYTES && diagnostics)
            report_error(diagnostics, line->origin, "the environment grows past the limit of %d MB",
                         MAX_ENVIRONMENT_BYTES >> 20);
    }
    words_free(&words);
}

/* The recursion is bounded by MAX_GROUP_DEPTH. */
void assign_all(const struct section *section, struct scope *scope, struct diagnostics *diagnostics)
{
    if (section->parent && !section->behind)
        assign_all(section->parent, scope, diagnostics);
    VEC_EACH (block, &section->templates->env)
        VEC_EACH (line, block)
            assign(line, scope, diagnostics);
}

/* ---- Loading looks at every section, but works out only once what they have in common ---- */

/* Smaller blocks are quicker to assign than to keep. */
enum { LINES_WORTH_A_LAYER = 16 };

/* A block's variables, over those of the blocks before it, but for lines that differ by process. */
struct layer {
    struct layer_key {
        const struct layer *under;
        const struct env_line *lines;
        size_t has_user;
    } key;
    struct scope scope;
    VEC(const struct env_line *) personal;
    struct scope read, written; /* the names that such lines use, here and below */
    bool has_fault;             /* which each process then reports for itself */
};

/* Finds the next $NAME or NAME=, and returns its length, or 0. Now and then it finds too much. */
static size_t next_name(const char **at, const char *start, bool *is_written)
{
    for (size_t length; **at; *at += length ? length : 1) {
        const char *name = *at;
        length = variable_name_length(name);
        *is_written = !(name > start && strchr("${", name[-1]));
        if (length && (!*is_written || name[length + strspn(name + length, "\"'")] == '='))
            return length;
    }
    return 0;
}

static bool is_given_to_each(const char *name, size_t length, bool has_user)
{
    static const char *const of_user[] = {"HOME", "USER", "LOGNAME"};
    for (size_t i = 0; has_user && i < COUNT_OF(of_user); i++)
        if (length == strlen(of_user[i]) && !strncmp(name, of_user[i], length))
            return true;
    return after_prefix(name, "COPPICE_") || after_prefix(name, "SUPERVISOR_") ||
           (length == strlen("PORT") && !strncmp(name, "PORT", length));
}

/* So is a line that must stay after such a one. */
static bool is_personal(const struct layer *layer, const char *text)
{
    bool is_written, has_user = layer->key.has_user;
    const char *at = text;
    for (size_t length; (length = next_name(&at, text, &is_written)); at += length)
        if (is_given_to_each(at, length, has_user) || scope_find(&layer->written, at, length) ||
            (is_written && scope_find(&layer->read, at, length)))
            return true;
    return strstr(text, "~/") && (has_user || scope_get(&layer->written, "HOME"));
}

static void set_aside(struct layer *layer, const struct env_line *line)
{
    VEC_PUSH(&layer->personal, line);
    bool is_written;
    const char *at = line->value;
    for (size_t length; (length = next_name(&at, line->value, &is_written)); at += length) {
        char *name = xstrndup(at, length);
        scope_set(is_written ? &layer->written : &layer->read, name, "", RANK_FILE);
        free(name);
    }
    if (strstr(line->value, "~/"))
        scope_set(&layer->read, "HOME", "", RANK_FILE);
}

static const struct layer *find_layer(struct spec_storage *storage, struct layer_key key,
                                      size_t count)
{
    struct layer *layer = table_get(&storage->layers, &key, sizeof key);
    if (layer)
        return layer;
    layer = xmalloc(sizeof *layer);
    *layer = (struct layer){.key = key, .scope.outer = &storage->inherited};
    if (key.under) {
        layer->scope = (struct scope){.outer = &key.under->scope, .bytes = key.under->scope.bytes};
        layer->read.outer = &key.under->read;
        layer->written.outer = &key.under->written;
    }
    table_put(&storage->layers, &layer->key, sizeof key, layer);
    struct diagnostics faults = {0};
    for (const struct env_line *line = key.lines; line < key.lines + count; line++) {
        if (is_personal(layer, line->value))
            set_aside(layer, line);
        else
            assign(line, &layer->scope, &faults);
    }
    layer->has_fault = faults.list.count;
    diagnostics_free(&faults);
    return layer;
}

struct layering {
    const struct section *section;
    struct layer_key key;
    bool has_ended; /* the blocks that follow are assigned whole */
    struct scope *scope;
    struct diagnostics *diagnostics;
};

/* As assign_all(), but what is common goes into `scope->outer`. It recurses as that does. */
static void assign_in_layers(struct layering *layering, const struct section *section)
{
    struct scope *scope = layering->scope;
    if (section->parent && !section->behind)
        assign_in_layers(layering, section->parent);
    VEC_EACH (block, &section->templates->env) {
        layering->key.lines = block->items;
        layering->has_ended |= section == layering->section && block->count < LINES_WORTH_A_LAYER;
        const struct layer *under = layering->key.under,
                           *layer = layering->has_ended ? NULL
                                                        : find_layer(storage_of(section->spec),
                                                                     layering->key, block->count);
        if (!layer || layer->has_fault) {
            layering->has_ended = true;
            VEC_EACH (line, block)
                assign(line, scope, layering->diagnostics);
            continue;
        }
        layering->key.under = layer;
        scope->outer = &layer->scope;
        scope->bytes += layer->scope.bytes - (under ? under->scope.bytes : 0);
        VEC_EACH (line, &layer->personal)
            assign(*line, scope, layering->diagnostics);
    }
}

void assign_while_loading(const struct section *section, bool has_user, struct scope *scope,
                          struct diagnostics *diagnostics)
{
    assign_in_layers(&(struct layering){section, {.has_user = has_user}, false, scope, diagnostics},
                     section);
    /* Programs are looked for along the one in `file_env`. */
    const struct variable *path = scope_find(scope, "PATH", strlen("PATH"));
    if (path && path->rank == RANK_FILE && !path->is_broken)
        scope_put(scope, path->text, RANK_FILE);
}

void assign_forget_layers(struct spec_storage *storage)
{
    size_t cursor = 0;
    for (struct layer *layer; (layer = table_next(&storage->layers, &cursor));) {
        scope_free(&layer->scope);
        scope_free(&layer->read);
        scope_free(&layer->written);
        VEC_FREE(&layer->personal);
        free(layer);
    }
    table_free(&storage->layers);
}
