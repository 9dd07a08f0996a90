#include "spec/import/shlex.h"

#include "base/buf.h"
#include "spec/characters.h"

#define SPACES " \t\r\n"
#define QUOTES "'\""
#define WORD_CHARACTERS LETTERS DIGITS "_/.+-():" MARK_OPEN MARK_CLOSE

static void add_word(struct buf *word, struct arena *arena, struct split *split)
{
    VEC_PUSH(&split->words, arena_text(arena, buf_text(word)));
    buf_clear(word);
}

/* Returns what follows the word. */
static const char *read_argument(const char *at, struct buf *word, struct split *split)
{
    char quote = '\0';
    for (; *at && (quote || !strchr(SPACES, *at)); at++) {
        if (*at == quote) {
            quote = '\0';
        } else if (!quote && strchr(QUOTES, *at)) {
            quote = *at;
        } else if (*at == '\\' && !quote && !at[1]) {
            split->error = "it ends with a \\; to continue a value, just indent the next line";
        } else {
            at += *at == '\\' && (!quote || (quote == '"' && (at[1] == '"' || at[1] == '\\')));
            buf_putc(word, *at);
        }
    }
    if (quote)
        split->error = "a quote is never closed; note that a ; or # after a space starts a comment "
                       "even inside quotes";
    return at;
}

void split_command(const char *text, struct arena *arena, struct split *split)
{
    struct buf word = {0};
    for (text += strspn(text, SPACES); *text; text += strspn(text, SPACES)) {
        text = read_argument(text, &word, split);
        add_word(&word, arena, split);
    }
    buf_free(&word);
}

static const char *skip_comment(const char *at, struct split *split)
{
    split->warning = "supervisord drops an unquoted # and the rest of its line, and so does "
                     "Coppice; put the value in quotes";
    at = strchrnul(at, '\n');
    return at + (*at == '\n');
}

/* A quoted text with its quotes, a run of word characters, or one other character. */
static bool read_token(const char **rest, struct buf *token, struct split *split)
{
    const char *at = *rest + strspn(*rest, SPACES);
    buf_clear(token);
    while (*at == '#') {
        at = skip_comment(at, split);
        at += strspn(at, SPACES);
    }
    if (*at && strchr(QUOTES, *at)) {
        const char *end = strchr(at + 1, *at);
        if (!end) {
            split->error = "a quote is never closed; note that a ; or # after a space starts a "
                           "comment even inside quotes";
            return false;
        }
        buf_append(token, at, (size_t)(end + 1 - at));
        at = end + 1;
    } else if (*at && strchr(WORD_CHARACTERS, *at)) {
        while (*at && strchr(WORD_CHARACTERS QUOTES "#", *at)) {
            if (*at == '#')
                at = skip_comment(at, split);
            else
                buf_putc(token, *at++);
        }
    } else if (*at) {
        do
            buf_putc(token, *at++);
        while (((unsigned char)*at & 0xc0) == 0x80);
    }
    *rest = at;
    return token->length;
}

static void strip_quotes(struct buf *value)
{
    while (value->length && strchr(QUOTES, value->data[value->length - 1]))
        value->length--;
    buf_consume(value, strspn(buf_text(value), QUOTES));
}

void split_assignments(const char *text, struct arena *arena, struct split *split)
{
    struct buf token = {0};
    while (!split->error && read_token(&text, &token, split)) {
        add_word(&token, arena, split);
        if (!read_token(&text, &token, split) || strcmp(buf_text(&token), "=") != 0 ||
            !read_token(&text, &token, split)) {
            if (!split->error)
                split->error =
                    "write NAME=\"VALUE\",NAME=\"VALUE\"; a value needs its quotes if it "
                    "is empty or has anything but letters, digits and _/.+-():";
            break;
        }
        strip_quotes(&token);
        add_word(&token, arena, split);
        if (read_token(&text, &token, split) && !strchr(",;", *token.data))
            split->warning = "supervisord takes whatever follows a value for the comma and drops "
                             "it, and so does Coppice; put the whole value in quotes";
    }
    buf_free(&token);
}

void split_never(const char *text, struct arena *arena, struct split *split)
{
    VEC_PUSH(&split->words, arena_text(arena, text));
}
