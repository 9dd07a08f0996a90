#include "base/glob.h"

#include <fnmatch.h>
#include <limits.h>
#include <stdint.h>
#include <stdio.h>
#include <string.h>

#include "base/alloc.h"
#include "base/path.h"

static bool is_clutter(const char *name)
{
    /* 4913 is how Vim tries whether it may write in a directory. */
    static const char *const names[] = {".git", "node_modules", "__pycache__", "4913"};
    static const char *const endings[] = {"~",    "#",    ".swp",         ".swo",        ".swx",
                                          ".tmp", ".bck", "___jb_tmp___", "___jb_old___"};
    for (size_t i = 0; i < COUNT_OF(names); i++)
        if (!strcmp(name, names[i]))
            return true;
    size_t length = strlen(name);
    for (size_t i = 0; i < COUNT_OF(endings); i++)
        if (length >= strlen(endings[i]) && !strcmp(name + length - strlen(endings[i]), endings[i]))
            return true;
    return false;
}

static bool is_any_depth(const char *part)
{
    return !part || !strcmp(part, "**");
}

/* A set of states has a bit for each part that may come next. Past the last, anything goes. */
static uint64_t add_state(uint64_t states, char *const *parts, size_t at)
{
    for (; parts[at] && is_any_depth(parts[at]); at++)
        states |= UINT64_C(1) << at;
    return states | UINT64_C(1) << at;
}

static uint64_t take_name(uint64_t states, char *const *parts, const char *name, bool is_choosy)
{
    bool is_passed_over = is_choosy && is_clutter(name), is_hidden = is_choosy && *name == '.';
    uint64_t next = 0;
    for (size_t at = 0; states >> at; at++) {
        if (!(states >> at & 1))
            continue;
        if (is_any_depth(parts[at])) {
            if (!is_passed_over && !is_hidden)
                next = add_state(next, parts, at);
        } else if (!strcmp(parts[at], name) ||
                   (!is_passed_over && !fnmatch(parts[at], name, is_choosy ? FNM_PERIOD : 0))) {
            next = add_state(next, parts, at + 1);
        }
    }
    return next;
}

static enum glob_fit fit(const struct glob *glob, const char *path, bool is_choosy)
{
    const char *rest = path_below(glob->top, path);
    if (!rest)
        return path_below(path, glob->top) ? GLOB_LEADS : GLOB_MISSES;
    uint64_t states = add_state(0, glob->parts, 0);
    while (*rest++ && states) {
        char name[NAME_MAX + 1];
        size_t length = strcspn(rest, "/");
        snprintf(name, sizeof name, "%.*s", (int)length, rest);
        states = take_name(states, glob->parts, name, is_choosy);
        rest += length;
    }
    size_t count = 0;
    while (glob->parts[count])
        count++;
    if (states >> count)
        return GLOB_MATCHES;
    return states ? GLOB_LEADS : GLOB_MISSES;
}

enum glob_fit globs_fit(struct glob_list globs, const char *path, bool is_choosy)
{
    enum glob_fit best = GLOB_MISSES;
    for (size_t i = 0; i < globs.count && best != GLOB_MATCHES; i++) {
        enum glob_fit this = fit(&globs.items[i], path, is_choosy);
        best = this > best ? this : best;
    }
    return best;
}

bool globs_equal(struct glob_list a, struct glob_list b)
{
    bool same = a.count == b.count;
    for (size_t i = 0; same && i < a.count; i++) {
        char **left = a.items[i].parts, **right = b.items[i].parts;
        while (*left && *right && !strcmp(*left, *right))
            left++, right++;
        same = !*left && !*right && !strcmp(a.items[i].top, b.items[i].top);
    }
    return same;
}
