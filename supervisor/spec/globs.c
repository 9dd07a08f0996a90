#include "spec/globs.h"

#include <limits.h>

#include "spec/files.h"
#include "spec/words.h"

enum { MAX_BRACES = 16 };

struct reading {
    const struct setting_place *place;
    bool names_float;
    VEC(struct glob) globs;
};

/* Parts lead from the file's directory if they can, so that all below it may come and go. */
static size_t count_fixed(const char *pattern, char *const *parts, size_t count)
{
    if (*pattern != '/' && (!count || strcmp(parts[0], "..") != 0))
        return 0;
    size_t fixed = 0;
    while (fixed < count && !strpbrk(parts[fixed], "*?["))
        fixed++;
    return fixed && fixed == count && strcmp(parts[fixed - 1], "..") != 0 ? fixed - 1 : fixed;
}

static void add_glob(struct reading *reading, const char *pattern)
{
    const struct setting_place *place = reading->place;
    char *parts[MAX_GLOB_PARTS + 2], *rest = arena_text(place->arena, pattern);
    size_t count = 0, length = strcspn(pattern, "/");
    if (reading->names_float && length && (!pattern[length] || !pattern[length + 1]))
        parts[count++] = arena_text(place->arena, "**");
    for (char *part; count <= MAX_GLOB_PARTS && (part = strsep(&rest, "/"));)
        if (*part && strcmp(part, ".") != 0)
            parts[count++] = part;
    parts[count] = NULL;
    if (count > MAX_GLOB_PARTS || reading->globs.count == MAX_GLOBS) {
        buf_printf(place->error, "the limit is %d patterns, each of %d parts", MAX_GLOBS,
                   MAX_GLOB_PARTS);
        return;
    }
    size_t fixed = count_fixed(pattern, parts, count);
    struct buf top = {0};
    if (*pattern != '/' && strcmp(place->directory, "/") != 0)
        buf_puts(&top, place->directory);
    for (size_t i = 0; i < count; i++) {
        if (i < fixed)
            buf_printf(&top, "/%s", parts[i]);
        else if (!strcmp(parts[i], "..") && !place->error->length)
            buf_printf(place->error, "\"%.80s\" may have .. only at its start", pattern);
    }
    VEC_PUSH(&reading->globs, (struct glob){arena_share_text(place->arena, buf_text(&top)),
                                            arena_copy(place->arena, parts + fixed,
                                                       (count - fixed + 1) * sizeof *parts)});
    buf_free(&top);
}

/* Expands the innermost braces first. The recursion is bounded by MAX_BRACES. */
static void add_choices(struct reading *reading, const char *pattern, int depth)
{
    const char *open = strrchr(pattern, '{'), *close = open ? strchr(open, '}') : NULL;
    if (!open) {
        add_glob(reading, pattern);
    } else if (!close) {
        buf_printf(reading->place->error, "\"%.80s\" has a { with no }", pattern);
    } else if (depth == MAX_BRACES) {
        buf_printf(reading->place->error, "the limit is %d pairs of braces", MAX_BRACES);
    } else {
        for (const char *at = open + 1; at <= close && !reading->place->error->length;) {
            int length = (int)strcspn(at, ",}");
            char *chosen =
                xasprintf("%.*s%.*s%s", (int)(open - pattern), pattern, length, at, close + 1);
            add_choices(reading, chosen, depth + 1);
            free(chosen);
            at += length + 1;
        }
    }
}

void globs_read(const char *value, bool names_float, const struct setting_place *place,
                struct glob_list *list)
{
    struct reading reading = {.place = place, .names_float = names_float};
    VEC_EACH (glob, list)
        VEC_PUSH(&reading.globs, *glob);
    struct arena scratch = {0};
    struct buf pattern = {0};
    int open_braces = 0;
    char **items = expand_words(value, SPLIT_LIST, place->scope, &scratch, place->error);
    for (; items && *items && !place->error->length; items++) {
        /* The list was split at the commas within braces too. */
        buf_printf(&pattern, "%s%s", pattern.length ? "," : "", *items);
        for (const char *at = *items; *at; at++)
            open_braces += (*at == '{') - (*at == '}');
        if (open_braces > 0 && items[1])
            continue;
        if (pattern.length >= PATH_MAX)
            buf_printf(place->error, "the limit for a pattern is %d bytes", PATH_MAX - 1);
        else if (*pattern.data == '!')
            buf_printf(place->error, "to leave out \"%.80s\", put it in watch_ignore",
                       buf_text(&pattern) + 1);
        else
            add_choices(&reading, buf_text(&pattern), 0);
        buf_clear(&pattern);
        open_braces = 0;
    }
    if (reading.globs.count)
        *list = (struct glob_list){arena_copy(place->arena, reading.globs.items,
                                              reading.globs.count * sizeof(struct glob)),
                                   reading.globs.count};
    VEC_FREE(&reading.globs);
    buf_free(&pattern);
    arena_free(&scratch);
}
