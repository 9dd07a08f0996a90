#include "spec/release.h"

#include <sys/stat.h>

#include "base/text.h"
#include "spec/files.h"
#include "spec/storage.h"
#include "spec/transcript.h"

enum { MOST_LINK_BYTES = 8 << 10 };

/* What may stand on either side of a path in an option, a variable or a line of shell. */
#define EDGES " \t\n=:,;'\"()<>|&"
#define PLAIN_TO_A_SHELL "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789/._-+@:,%="

static void add_link(struct buf *links, const char *link)
{
    char *real = path_real(link), *entry = xasprintf("%s\n%s\n", link, real);
    bool is_known = false;
    for (const char *at = buf_text(links); *at; at = strchr(strchr(at, '\n') + 1, '\n') + 1)
        is_known |= text_starts_with(at, entry);
    if (!is_known && !strchr(link, '\n') && !strchr(real, '\n') && links->length < MOST_LINK_BYTES)
        buf_puts(links, entry);
    free(entry);
    free(real);
}

/* False if nothing is there. The answer is empty unless it is a link. */
static bool look_for_link(const char *path, struct buf *answer)
{
    struct stat status;
    if (lstat(path, &status) < 0)
        return false;
    buf_puts(answer, S_ISLNK(status.st_mode) ? "link" : "");
    return true;
}

static void add_links_on_way(struct buf *links, const char *directory, const char *word)
{
    char *path = path_join(directory, word);
    size_t known = strlen(directory);
    /* The directory's own have been listed. */
    char *end = *word != '/' && known > 1 && !strncmp(path, directory, known) ? path + known : path;
    for (bool exists = true; exists && *end;) {
        end = strchrnul(end + 1, '/');
        char kept = *end;
        struct buf answer = {0};
        *end = '\0';
        exists = transcript_ask("link", look_for_link, path, &answer);
        if (answer.length)
            add_link(links, path);
        buf_free(&answer);
        *end = kept;
    }
    free(path);
}

static void add_links_within(struct buf *links, const char *directory, const char *text)
{
    char *copy = xstrdup(text), *rest;
    for (char *word = strtok_r(copy, EDGES, &rest); word; word = strtok_r(NULL, EDGES, &rest))
        if (strcmp(word, text) != 0)
            add_links_on_way(links, directory, word);
    free(copy);
}

char *release_list_links(const struct section *section, const struct plan *plan)
{
    struct buf links = {0};
    add_links_on_way(&links, "/", plan->directory);
    if (strchr(plan->argv[0], '/'))
        add_links_on_way(&links, plan->directory, plan->argv[0]);
    /* Other programs' arguments are data, which may lie on a file system that hangs. */
    for (char *const *word = plan->argv + 1; section_can_overlap(section) && *word; word++) {
        add_links_on_way(&links, plan->directory, *word);
        add_links_within(&links, plan->directory, *word);
    }
    return buf_take(&links);
}

void release_note_links(const struct section *section, const struct plan *plan)
{
    struct spec_storage *storage = storage_of(section->spec);
    char *links = release_list_links(section, plan);
    if (*links)
        table_put_name(&storage->links, section->name, arena_text(&storage->arena, links));
    free(links);
}

static const char *noted_links(const struct section *section)
{
    const char *links = table_get_name(&storage_of(section->spec)->links, section->name);
    return links ? links : "";
}

static size_t line_size(const char *line)
{
    return strcspn(line, "\n") + 1;
}

static size_t entry_size(const char *entry)
{
    return line_size(entry) + line_size(entry + line_size(entry));
}

struct bytes release_find_move(const struct section *old, const char *links,
                               const struct section *new)
{
    for (const char *then = links ? links : noted_links(old); *then; then += entry_size(then))
        for (const char *now = noted_links(new); *now; now += entry_size(now))
            if (!strncmp(then, now, line_size(then)) && strncmp(then, now, entry_size(then)) != 0)
                return (struct bytes){then, line_size(then) - 1};
    return (struct bytes){0};
}

struct move {
    const char *link, *target;
    const char *relative; /* the link as seen from the plan's directory, or null */
    struct arena *arena;
};

static size_t match(const char *at, const char *path)
{
    size_t length = strlen(path);
    return !strncmp(at, path, length) && strchr("/" EDGES, at[length]) ? length : 0;
}

/* A bare name may be any word, so it counts as the link only as a whole argument, or after cd. */
static size_t match_relative(const struct move *move, const char *at, bool may_be_bare)
{
    size_t lead = strncmp(at, "./", 2) ? 0 : 2;
    size_t length = move->relative ? match(at + lead, move->relative) : 0;
    bool is_path = lead || at[length] == '/' || may_be_bare;
    return length && is_path ? lead + length : 0;
}

static char *rewrite(const struct move *move, const char *text, bool is_argument)
{
    struct buf out = {0};
    for (const char *at = text; *at;) {
        size_t length = 0;
        bool may_be_bare = (is_argument && at == text && !strpbrk(text, EDGES)) ||
                           (at - text >= 3 && !strncmp(at - 3, "cd ", 3));
        if ((at == text || strchr(EDGES, at[-1])) && !(length = match(at, move->link)))
            length = match_relative(move, at, may_be_bare);
        if (length)
            buf_puts(&out, move->target);
        else
            buf_putc(&out, *at);
        at += length ? length : 1;
    }
    char *kept = arena_text(move->arena, buf_text(&out));
    buf_free(&out);
    return kept;
}

static void rewrite_all(const struct move *move, char **words, bool are_arguments)
{
    for (size_t i = 0; words && words[i]; i++)
        words[i] = rewrite(move, words[i], are_arguments && i);
}

static void undo_move(struct plan *plan, const struct section *section, const struct move *move)
{
    plan->directory = rewrite(move, plan->directory, false);
    rewrite_all(move, plan->envp, false);
    /* In a line of shell, any other path would be more than text. */
    if (section->worker.is_shell && move->target[strspn(move->target, PLAIN_TO_A_SHELL)])
        return;
    rewrite_all(move, plan->argv, !section->worker.is_shell);
    rewrite_all(move, plan->ready_probe.argv, true);
    rewrite_all(move, plan->health_probe.argv, true);
    for (size_t kind = 0; kind < ERRAND_KINDS; kind++)
        rewrite_all(move, plan->errands[kind], !section->worker.is_shell);
}

void release_pin(struct plan *plan, const struct section *section, const char *links)
{
    const char *directory = plan->directory;
    size_t length = strcmp(directory, "/") ? strlen(directory) : 0;
    char *rest = arena_text(plan_arena(plan), links);
    for (const char *link; (link = next_line(&rest));) {
        struct move move = {link, next_line(&rest), NULL, plan_arena(plan)};
        if (!strncmp(link, directory, length) && link[length] == '/')
            move.relative = link + length + 1;
        char *now = path_real(link);
        if (move.target && strcmp(now, move.target) != 0)
            undo_move(plan, section, &move);
        free(now);
    }
}
