#include "spec/words.h"

#include "spec/characters.h"

/* How the text that is being read is nested. */
struct context {
    unsigned depth;
    bool is_unused; /* in the default of a variable that is set */
};

/* The first fault in a word is the one reported. */
static PRINTF_LIKE(2, 3) void fail(struct words *words, const char *format, ...)
{
    if (words->error.length)
        return;
    va_list args;
    va_start(args, format);
    buf_vprintf(&words->error, format, args);
    va_end(args);
}

static void emit(struct words *words, struct context context, const char *text, size_t length)
{
    if (context.is_unused)
        return;
    if (words->word.length + length > MAX_WORD_BYTES) {
        fail(words, "a word is longer than Linux's limit of 128 KB; pass it in a file");
    } else if (words->total_bytes + length > MAX_VALUE_BYTES) {
        fail(words, "this value grows past the limit of %d MB", MAX_VALUE_BYTES >> 20);
    } else {
        buf_append(&words->word, text, length);
        words->total_bytes += length;
    }
}

static void copy_byte(struct words *words, struct context context)
{
    emit(words, context, words->rest++, 1);
}

static void close_quote(struct words *words, char quote)
{
    if (*words->rest)
        words->rest++;
    else
        fail(words, "a %c is never closed; if it is part of the text, write \\%c", quote, quote);
}

static void emit_variable(struct words *words, struct context context, const char *name,
                          size_t length)
{
    if (context.is_unused)
        return;
    int width = (int)length;
    const struct variable *variable = scope_find(words->scope, name, length);
    if (variable && !variable->is_broken)
        emit(words, context, variable_value(variable), strlen(variable_value(variable)));
    else if (variable)
        fail(words, "$%.*s cannot be used here: its value has an error or differs between routees",
             width, name);
    else if (length == strlen("COPPICE_INSTANCE") && !strncmp(name, "COPPICE_INSTANCE", length))
        fail(words, "$COPPICE_INSTANCE is set only in a pool, for `command`, `env`, `directory`, "
                    "logs and probes");
    else
        fail(words,
             "$%.*s is not set; set it, give a default as in ${%.*s:-VALUE}, or write \\$ for a "
             "plain $",
             width, name, width, name);
}

static void read_piece(struct words *words, struct context context);
static void read_quoted_piece(struct words *words, struct context context);

static void read_default(struct words *words, struct context context, bool is_quoted)
{
    if (++context.depth > MAX_DEFAULT_DEPTH) {
        fail(words, "defaults are nested deeper than the limit of %d", MAX_DEFAULT_DEPTH);
        words->rest += strlen(words->rest);
        return;
    }
    while (*words->rest && *words->rest != '}') {
        if (is_quoted)
            read_quoted_piece(words, context);
        else
            read_piece(words, context);
    }
    if (*words->rest)
        words->rest++;
    else
        fail(words, "a ${ is never closed; add the }");
}

static void read_dollar(struct words *words, struct context context, bool is_quoted)
{
    bool has_brace = words->rest[1] == '{';
    const char *name = words->rest + 1 + has_brace;
    size_t length = variable_name_length(name);
    if (length && (!has_brace || name[length] == '}')) {
        emit_variable(words, context, name, length);
        words->rest = name + length + has_brace;
    } else if (length && !strncmp(name + length, ":-", 2)) {
        const struct variable *variable = scope_find(words->scope, name, length);
        if (variable && (variable->is_broken || *variable_value(variable))) {
            emit_variable(words, context, name, length);
            context.is_unused = true;
        }
        words->rest = name + length + 2;
        read_default(words, context, is_quoted);
    } else {
        copy_byte(words, context);
    }
}

static void read_quoted_piece(struct words *words, struct context context)
{
    if (*words->rest == '$') {
        read_dollar(words, context, true);
        return;
    }
    if (*words->rest == '\\' && words->rest[1] && strchr("\"\\$`", words->rest[1]))
        words->rest++;
    copy_byte(words, context);
}

static const char escape_letters[] = "nrt\\'", escaped_bytes[] = "\n\r\t\\'";

/* $'...', the one way to write a line break. */
static void read_escaped(struct words *words, struct context context)
{
    words->rest += 2;
    while (*words->rest && *words->rest != '\'') {
        const char *letter = *words->rest == '\\' ? strchr(escape_letters, words->rest[1]) : NULL;
        if (letter && *letter) {
            emit(words, context, &escaped_bytes[letter - escape_letters], 1);
            words->rest += 2;
        } else {
            copy_byte(words, context);
        }
    }
    close_quote(words, '\'');
}

static void read_piece(struct words *words, struct context context)
{
    const char *at = words->rest;
    if (*at == '\'') {
        words->rest = strchrnul(at + 1, '\'');
        emit(words, context, at + 1, (size_t)(words->rest - at - 1));
        close_quote(words, '\'');
    } else if (*at == '"') {
        for (words->rest++; *words->rest && *words->rest != '"';)
            read_quoted_piece(words, context);
        close_quote(words, '"');
    } else if (*at == '$' && at[1] == '\'') {
        read_escaped(words, context);
    } else if (*at == '$') {
        read_dollar(words, context, false);
    } else {
        if (*at == '\\' && at[1])
            words->rest++;
        copy_byte(words, context);
    }
}

static bool is_separator(const struct words *words)
{
    const char *at = words->rest;
    switch (words->splitting) {
    case SPLIT_NEVER:
        return false;
    case SPLIT_LIST:
        return *at == ',' || is_blank(*at);
    case SPLIT_COMMAND:
        return is_blank(*at);
    case SPLIT_ASSIGNMENTS:
        return is_blank(*at) || (*at == ',' && is_blank(at[1]));
    }
    return false;
}

static void refuse_operator(struct words *words, const char *text)
{
    fail(words,
         "\"%.*s\" means something only to a shell, and none runs here; use `shell = ...` or "
         "`sh -c '...'`, or quote it",
         (int)strcspn(text, BLANKS), text);
}

static void check_word_start(struct words *words)
{
    const char *at = words->rest, *after_digits = at + strspn(at, DIGITS);
    if (words->splitting == SPLIT_COMMAND && *after_digits &&
        strchr(after_digits == at ? "|&<>" : "<>", *after_digits))
        refuse_operator(words, at);
}

/* Catches what is outside quotes and unlikely to mean what it says. */
static void check_bare(struct words *words, bool is_first)
{
    static const char *const typographic[] = {"\xe2\x80\x98", "\xe2\x80\x99", "\xe2\x80\x9c",
                                              "\xe2\x80\x9e"};
    const char *at = words->rest;
    if (words->splitting == SPLIT_COMMAND && !strncmp(at, "&&", 2))
        refuse_operator(words, "&&");
    if (words->splitting == SPLIT_ASSIGNMENTS && *at == ',') {
        size_t length = strspn(at + 1, "ABCDEFGHIJKLMNOPQRSTUVWXYZ_" DIGITS);
        words->may_hold_another |= length && at[1 + length] == '=';
    }
    if ((unsigned char)*at < 0x80)
        return;
    const struct invisible *invisible = invisible_at(at);
    if (invisible && words->splitting != SPLIT_NEVER)
        fail(words, "there is a %s here; type a plain space, or quote the word", invisible->name);
    for (size_t i = 0; i < COUNT_OF(typographic) && (is_first || at[-1] == '='); i++)
        if (after_prefix(at, typographic[i]))
            fail(words, "%s is a typographic quote, which quotes nothing; type \" or ' instead",
                 typographic[i]);
}

static void read_word(struct words *words)
{
    const char *start = words->rest;
    check_word_start(words);
    if (!strncmp(start, "~/", 2)) {
        emit_variable(words, (struct context){0}, "HOME", strlen("HOME"));
        words->rest++;
    }
    while (*words->rest && !is_separator(words)) {
        check_bare(words, words->rest == start);
        read_piece(words, (struct context){0});
    }
}

const char *words_next(struct words *words)
{
    buf_clear(&words->word);
    buf_clear(&words->error);
    words->may_hold_another = false;
    do {
        while (is_separator(words))
            words->rest++;
        if (!*words->rest)
            return NULL;
        read_word(words);
    } while (words->splitting == SPLIT_LIST && !words->word.length && !words->error.length);
    return buf_text(&words->word);
}

void words_free(struct words *words)
{
    buf_free(&words->word);
    buf_free(&words->error);
}

static bool finish(struct words *words, struct buf *error)
{
    bool is_good = !words->error.length;
    buf_append(error, words->error.data, words->error.length);
    words_free(words);
    return is_good;
}

bool expand_text(const char *value, const struct scope *scope, struct buf *out, struct buf *error)
{
    struct words words = {.rest = value, .splitting = SPLIT_NEVER, .scope = scope};
    const char *text = words_next(&words);
    buf_puts(out, text ? text : "");
    return finish(&words, error);
}

char **expand_words(const char *value, enum splitting splitting, const struct scope *scope,
                    struct arena *arena, struct buf *error)
{
    struct words words = {.rest = value, .splitting = splitting, .scope = scope};
    VEC(char *) list = {0};
    for (const char *word; (word = words_next(&words)) && !words.error.length;)
        VEC_PUSH(&list, arena_text(arena, word));
    VEC_PUSH(&list, NULL);
    char **result = arena_copy(arena, list.items, list.count * sizeof *list.items);
    VEC_FREE(&list);
    return finish(&words, error) ? result : NULL;
}

static bool needs_no_quotes(const char *literal)
{
    static const char plain[] = LETTERS DIGITS "_-./:=@%+";
    return *literal && !literal[strspn(literal, plain)];
}

void words_quote(const char *literal, struct buf *out)
{
    if (needs_no_quotes(literal)) {
        buf_puts(out, literal);
    } else if (!strpbrk(literal, "\n\r\"\\$`")) {
        buf_printf(out, "\"%s\"", literal);
    } else if (!strpbrk(literal, "\n\r'")) {
        buf_printf(out, "'%s'", literal);
    } else {
        buf_puts(out, "$'");
        for (; *literal; literal++) {
            const char *escaped = strchr(escaped_bytes, *literal);
            if (escaped)
                buf_printf(out, "\\%c", escape_letters[escaped - escaped_bytes]);
            else
                buf_putc(out, *literal);
        }
        buf_putc(out, '\'');
    }
}
