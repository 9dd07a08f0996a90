/* Spaces and letter case, the same in every locale. */
#ifndef SPEC_CHARACTERS_H
#define SPEC_CHARACTERS_H

#include <stdbool.h>
#include <stddef.h>

#define BLANKS " \t\f\v"
#define LETTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ"
#define DIGITS "0123456789"

/* A space or mark beyond ASCII that a web page or an input method leaves in text. */
struct invisible {
    const char *bytes, *name;
};

/* The one that `text` starts with, or null. */
const struct invisible *invisible_at(const char *text);

bool is_blank(char byte);
/* These two take invisible characters for blanks. */
const char *skip_blanks(const char *text);
char *trim(char *text);

/* Lower case, with '-' as '_': the form in which keys and keywords are compared. */
void fold(char *text);
bool is_keyword(const char *text, const char *keyword);
/* What follows `prefix` in any letter case, or null if `text` does not start with it. */
const char *after_prefix(const char *text, const char *prefix);

/* The length of the variable name that `text` starts with. */
size_t variable_name_length(const char *text);

/* It ends with a backslash that is not itself escaped. */
bool is_continued(const char *text);

#endif
