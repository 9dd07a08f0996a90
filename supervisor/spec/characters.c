#include "spec/characters.h"

#include <string.h>

#include "base/alloc.h"

enum { LONGEST_GUESS = 160 };

static const struct invisible invisibles[] = {
    {"\xc2\xa0", "no-break space"},        {"\xe2\x80\x89", "thin space"},
    {"\xe2\x80\x8b", "zero-width space"},  {"\xe2\x80\xaf", "narrow no-break space"},
    {"\xe3\x80\x80", "ideographic space"}, {"\xef\xbb\xbf", "byte-order mark"},
};

const struct invisible *invisible_at(const char *text)
{
    if ((unsigned char)*text < 0x80)
        return NULL;
    for (size_t i = 0; i < COUNT_OF(invisibles); i++)
        if (!strncmp(text, invisibles[i].bytes, strlen(invisibles[i].bytes)))
            return &invisibles[i];
    return NULL;
}

bool is_blank(char byte)
{
    return byte == ' ' || byte == '\t' || byte == '\f' || byte == '\v';
}

const char *skip_blanks(const char *text)
{
    for (;;) {
        text += strspn(text, BLANKS);
        const struct invisible *invisible = invisible_at(text);
        if (!invisible)
            return text;
        text += strlen(invisible->bytes);
    }
}

char *trim(char *text)
{
    text += skip_blanks(text) - text;
    size_t length = 0;
    for (const char *at = text; *at; at = skip_blanks(at + 1))
        length = (size_t)(at - text) + 1;
    text[length] = '\0';
    return text;
}

static char folded(char byte)
{
    if (byte >= 'A' && byte <= 'Z')
        return (char)(byte - 'A' + 'a');
    if (byte == '-')
        return '_';
    return byte;
}

void fold(char *text)
{
    for (; *text; text++)
        *text = folded(*text);
}

const char *after_prefix(const char *text, const char *prefix)
{
    for (; *prefix; text++, prefix++)
        if (folded(*text) != folded(*prefix))
            return NULL;
    return text;
}

bool is_keyword(const char *text, const char *keyword)
{
    const char *rest = after_prefix(text, keyword);
    return rest && !*rest;
}

size_t variable_name_length(const char *text)
{
    size_t length = 0;
    for (;; length++) {
        char byte = folded(text[length]);
        bool is_letter = (byte >= 'a' && byte <= 'z') || text[length] == '_';
        if (!is_letter && !(length && byte >= '0' && byte <= '9'))
            return length;
    }
}

static size_t smaller(size_t a, size_t b)
{
    return a < b ? a : b;
}

/* Insertions, deletions, replacements and swaps of neighbours, whatever the letter case. */
static size_t edit_distance(const char *a, size_t a_length, const char *b, size_t b_length)
{
    size_t rows[3][LONGEST_GUESS + 1] = {0};
    for (size_t j = 0; j <= b_length; j++)
        rows[0][j] = j;
    for (size_t i = 1; i <= a_length; i++) {
        size_t *row = rows[i % 3], *above = rows[(i + 2) % 3], *two_above = rows[(i + 1) % 3];
        row[0] = i;
        for (size_t j = 1; j <= b_length; j++) {
            row[j] = smaller(smaller(above[j], row[j - 1]) + 1,
                             above[j - 1] + (folded(a[i - 1]) != folded(b[j - 1])));
            if (i > 1 && j > 1 && a[i - 1] == b[j - 2] && a[i - 2] == b[j - 1])
                row[j] = smaller(row[j], two_above[j - 2] + 1);
        }
    }
    return rows[a_length % 3][b_length];
}

void guess_offer(struct guess *guess, const char *candidate)
{
    size_t typed = strnlen(guess->typed, LONGEST_GUESS + 1), length = strlen(candidate);
    if (typed > LONGEST_GUESS || length > LONGEST_GUESS || !length)
        return;
    size_t allowed = smaller((typed + 2) / 3, 3);
    size_t distance = edit_distance(guess->typed, typed, candidate, length);
    if (distance > allowed) {
        if (typed < 3 || !after_prefix(candidate, guess->typed))
            return;
        distance = allowed + 1; /* an abbreviation */
    }
    if (!guess->best || distance < guess->distance) {
        guess->best = candidate;
        guess->distance = distance;
    }
}
