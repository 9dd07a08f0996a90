#include "spec/shell.h"

#include <stdlib.h>
#include <string.h>

#include "base/text.h"
#include "spec/characters.h"

enum { MAX_NESTING = 32 };

/* After one of these the shell may have work left, or a name may mean a function. */
static const char lasting[] = " ! { } [[ case coproc do done elif else esac fi for function if "
                              "select then time until while . alias builtin command eval source "
                              "trap ";
/* These are no programs, or differ from the program of the same name. */
static const char built_in[] = " : [ bg break cd chdir continue declare echo exec exit export "
                               "false fc fg getopts hash jobs kill let local printf pwd read "
                               "readonly return set shift shopt test times true type typeset "
                               "ulimit umask unalias unset wait ";

/* A command's first word after its assignments. */
struct program {
    const char *start; /* null if it is not simply a program */
    size_t length;
    bool is_alone; /* no other command comes first, and it sets no PATH */
};

static const char *skip_piece(const char *at, bool is_quoted, unsigned depth);

/* Each of these two returns what follows, or null if it is never closed. */
static const char *skip_past(const char *at, char closer, unsigned depth)
{
    while (at && *at && *at != closer)
        at = closer == ')' && *at == '(' && depth < MAX_NESTING
                 ? skip_past(at + 1, ')', depth + 1)
                 : skip_piece(at, closer == '"', depth + 1);
    return at && *at ? at + 1 : NULL;
}

static const char *skip_piece(const char *at, bool is_quoted, unsigned depth)
{
    if (depth > MAX_NESTING)
        return NULL;
    if (*at == '\\' && at[1])
        return at + 2;
    if (*at == '\'' && !is_quoted)
        return (at = strchr(at + 1, '\'')) ? at + 1 : NULL;
    if (*at == '"' || *at == '`')
        return skip_past(at + 1, *at, depth);
    if (*at == '$' && (at[1] == '(' || at[1] == '{'))
        return skip_past(at + 2, at[1] == '(' ? ')' : '}', depth);
    return at + 1;
}

/* A redirection counts as part of a word. */
static const char *skip_word(const char *at)
{
    while (at && *at && !strchr(" \t;&|()", *at))
        at = strchr("<>", *at) && at[1] && strchr("&|", at[1]) ? at + 2 : skip_piece(at, false, 0);
    return at;
}

static bool is_among(const char *list, const char *word, size_t length)
{
    for (const char *at = list; (at = memmem(at, strlen(at), word, length)); at++)
        if (at[-1] == ' ' && at[length] == ' ')
            return true;
    return false;
}

static bool is_assignment(const char *word)
{
    size_t length = variable_name_length(word);
    return length && word[length] == '=';
}

/* Reads one command. Returns its end, or null if the shell must stay whatever follows. */
static const char *read_command(const char *at, struct program *program)
{
    const char *name = NULL, *end;
    for (; (end = skip_word(at)) != at && *at != '#'; at = end + strspn(end, " \t")) {
        if (!end)
            return NULL;
        if (!name && is_assignment(at)) {
            program->is_alone &= !text_starts_with(at, "PATH=");
        } else if (!name) {
            name = at;
            program->length = (size_t)(end - at);
        }
    }
    size_t length = program->length;
    if (name &&
        (is_among(lasting, name, length) || memchr(name, '<', length) || memchr(name, '>', length)))
        return NULL;
    program->start = name && !is_among(built_in, name, length) ? name : NULL;
    return at;
}

/* That of the last command, in a list joined by ; && and || in which nothing runs beside it. */
static struct program find_last_program(const char *at)
{
    struct program program = {.is_alone = true};
    bool is_piped = false;
    for (at += strspn(at, " \t"); *at && *at != '#'; at += strspn(at, " \t")) {
        if (!(at = read_command(at, &program)))
            return (struct program){0};
        if (is_piped)
            program.start = NULL;
        if (!*at || *at == '#')
            break;
        bool is_and_or = !strncmp(at, "&&", 2) || !strncmp(at, "||", 2);
        if (!is_and_or && *at != ';' && *at != '|')
            return (struct program){0};
        is_piped = !is_and_or && *at == '|';
        program.is_alone = false;
        at += 1 + is_and_or;
    }
    return program;
}

const char *shell_with_exec(const char *text, struct arena *arena)
{
    const char *start = find_last_program(text).start;
    if (!start)
        return text;
    char *whole = xasprintf("%.*sexec %s", (int)(start - text), text, start);
    const char *kept = arena_text(arena, whole);
    free(whole);
    return kept;
}

char *shell_program(const char *text, struct arena *arena)
{
    if (text_starts_with(text, "exec "))
        text += strlen("exec ");
    struct program program = find_last_program(text);
    if (!program.start || !program.is_alone || *program.start == '-')
        return NULL;
    if (strchr("\"'", *program.start) && program.start[program.length - 1] == *program.start) {
        program.start++;
        program.length -= 2;
    }
    if (strcspn(program.start, "\"'`$\\*?[{~") < program.length)
        return NULL;
    char *name = arena_copy(arena, program.start, program.length + 1);
    name[program.length] = '\0';
    return name;
}
