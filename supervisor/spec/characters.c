#include "spec/characters.h"

#include <string.h>

#include "base/alloc.h"
#include "base/text.h"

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
        if (text_starts_with(text, invisibles[i].bytes))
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

bool is_continued(const char *text)
{
    size_t length = strlen(text), slashes = 0;
    while (slashes < length && text[length - slashes - 1] == '\\')
        slashes++;
    return slashes % 2;
}
