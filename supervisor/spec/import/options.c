#include "spec/import/options.h"

#include <errno.h>

#include "base/quantity.h"
#include "base/text.h"
#include "spec/characters.h"
#include "spec/values.h"
#include "spec/words.h"

/* Longer than this, `env` gets a line for each variable. */
enum { ENV_COLUMNS = 80 };

void reading_open(struct reading *reading, struct conversion *conversion,
                  const struct ini_section *section)
{
    *reading = (struct reading){
        .conversion = conversion,
        .section = section,
        .names = {.host_node_name = conversion->host, .variables = &reading->theirs},
        .theirs.outer = &conversion->globals,
        .ours.outer = &conversion->globals,
    };
}

void reading_close(struct reading *reading)
{
    scope_free(&reading->theirs);
    scope_free(&reading->ours);
    arena_free(&reading->arena);
}

static bool is_too_large(const struct conversion *conversion)
{
    return conversion->bytes > MAX_CONFIG_BYTES;
}

const struct ini_option *option_find(const struct reading *reading, const char *key)
{
    return ini_find(&reading->conversion->ini, reading->section, key);
}

static PRINTF_LIKE(4, 0) void remark(const struct reading *reading, const struct ini_option *option,
                                     enum severity severity, const char *format, va_list args)
{
    struct buf text = {0};
    buf_vprintf(&text, format, args);
    (severity == SEVERITY_ERROR ? report_error : report_warning)(
        reading->conversion->import->diagnostics, option->origin, "%.80s: %s", option->key,
        buf_text(&text));
    buf_free(&text);
}

void option_error(const struct reading *reading, const struct ini_option *option,
                  const char *format, ...)
{
    va_list args;
    va_start(args, format);
    remark(reading, option, SEVERITY_ERROR, format, args);
    va_end(args);
}

void option_warning(const struct reading *reading, const struct ini_option *option,
                    const char *format, ...)
{
    va_list args;
    va_start(args, format);
    remark(reading, option, SEVERITY_WARNING, format, args);
    va_end(args);
}

/* Null after an error. */
static const char *expand(struct reading *reading, const struct ini_option *option,
                          enum keeping keeping, struct scope *replaced)
{
    /* supervisord expands these two twice. */
    bool is_log = !strcmp(option->key, "stdout_logfile") || !strcmp(option->key, "stderr_logfile");
    if (is_too_large(reading->conversion))
        return NULL;
    const char *text = option->value;
    size_t size = strlen(text);
    reading->names.here = option->here;
    for (int pass = 0; text && pass <= is_log && strchr(text, '%'); pass++) {
        struct buf out = {0}, error = {0};
        bool is_good = percent_expand(text, &reading->names, keeping, replaced, &out, &error);
        text = is_good ? arena_text(&reading->arena, buf_text(&out)) : NULL;
        if (!is_good)
            option_error(reading, option, "%s", buf_text(&error));
        size = out.length > size ? out.length : size;
        buf_free(&out);
        buf_free(&error);
    }
    reading->conversion->bytes += keeping == KEEP_NONE ? size : 0;
    if (is_too_large(reading->conversion))
        option_error(reading, option, "the config grows past the limit of %d MB",
                     MAX_CONFIG_BYTES >> 20);
    return text;
}

const char *option_text(struct reading *reading, const struct ini_option *option)
{
    struct scope *replaced = reading->is_aside ? NULL : &reading->conversion->replaced;
    return option ? expand(reading, option, KEEP_NONE, replaced) : NULL;
}

bool option_boolean(struct reading *reading, const struct ini_option *option, bool fallback)
{
    const char *text = option_text(reading, option);
    if (text && !parse_boolean(text, &fallback))
        option_error(reading, option, "\"%.80s\" is neither true nor false", text);
    return fallback;
}

int64_t option_integer(struct reading *reading, const struct ini_option *option, int64_t fallback)
{
    const char *text = option_text(reading, option);
    if (!text)
        return fallback;
    char *end = NULL;
    errno = 0;
    long long number = strtoll(text, &end, 10);
    if (end > text && !*skip_blanks(end) && !errno && number > INT64_MIN / 2 &&
        number < INT64_MAX / 2)
        return number;
    option_error(reading, option, "\"%.80s\" is not a whole number", text);
    return fallback;
}

int64_t option_at_most(struct reading *reading, const struct ini_option *option, int64_t fallback,
                       int64_t most)
{
    int64_t number = option_integer(reading, option, fallback);
    if (number <= most)
        return number;
    option_warning(reading, option, "Coppice's limit is %lld, so it uses that", (long long)most);
    return most;
}

uint64_t option_size(struct reading *reading, const struct ini_option *option, uint64_t fallback)
{
    const char *text = option_text(reading, option);
    if (text && !parse_size(text, &fallback))
        option_error(reading, option, "\"%.80s\" is not a size such as 50MB", text);
    return fallback;
}

/* Takes the text before the next mark, and that mark's name, which is null at the end. */
static char *next_piece(char **rest, const char **name)
{
    char *text = strsep(rest, MARK_OPEN);
    *name = strsep(rest, MARK_CLOSE);
    return text;
}

static bool stands_for(struct reading *reading, const char *marked, const char *text)
{
    for (char *rest = arena_text(&reading->arena, marked); rest;) {
        const char *name = NULL, *before = next_piece(&rest, &name);
        const char *pieces[] = {before, name ? scope_get(&reading->theirs, name) : ""};
        for (size_t i = 0; i < COUNT_OF(pieces); i++) {
            if (!pieces[i] || !text_starts_with(text, pieces[i]))
                return false;
            text += strlen(pieces[i]);
        }
    }
    return !*text;
}

/* supervisord splits a value after expanding it, and Coppice before. So try it, and compare. */
static bool try_keeping(struct reading *reading, const struct ini_option *option, splitter *split,
                        enum keeping keeping, const struct split *plain, word_list *words)
{
    struct split marked = {0};
    const char *text = expand(reading, option, keeping, NULL);
    if (text)
        split(text, &reading->arena, &marked);
    bool is_same = text && !marked.error && marked.words.count == plain->words.count;
    for (size_t i = 0; is_same && i < marked.words.count; i++)
        is_same = stands_for(reading, marked.words.items[i], plain->words.items[i]);
    for (size_t i = 0; is_same && i < marked.words.count; i++)
        VEC_PUSH(words, (struct word){plain->words.items[i], marked.words.items[i]});
    if (is_same)
        expand(reading, option, keeping, &reading->conversion->replaced);
    VEC_FREE(&marked.words);
    return is_same;
}

bool option_words(struct reading *reading, const struct ini_option *option, splitter *split,
                  word_list *words)
{
    const char *text = option ? expand(reading, option, KEEP_NONE, NULL) : NULL;
    if (!text)
        return false;
    struct split plain = {0};
    split(text, &reading->arena, &plain);
    if (plain.error)
        option_error(reading, option, "%s", plain.error);
    else if (plain.warning)
        option_warning(reading, option, "%s", plain.warning);
    bool is_done = false;
    for (int keeping = KEEP_ALL; !plain.error && !is_done && keeping <= KEEP_NONE; keeping++)
        is_done = try_keeping(reading, option, split, (enum keeping)keeping, &plain, words);
    VEC_FREE(&plain.words);
    return is_done;
}

struct word option_word(struct reading *reading, const struct ini_option *option)
{
    word_list words = {0};
    option_words(reading, option, split_never, &words);
    struct word word = words.count ? words.items[0] : (struct word){0};
    VEC_FREE(&words);
    return word;
}

/* Writes out each variable that would have another value in the native file. */
static char *settle_marks(struct reading *reading, const char *marked)
{
    struct buf settled = {0};
    for (char *rest = arena_text(&reading->arena, marked); rest;) {
        const char *name = NULL;
        buf_puts(&settled, next_piece(&rest, &name));
        const char *theirs = name ? scope_get(&reading->theirs, name) : NULL;
        const char *ours = name ? scope_get(&reading->ours, name) : NULL;
        if (theirs && ours && !strcmp(theirs, ours)) {
            buf_printf(&settled, MARK_OPEN "%s" MARK_CLOSE, name);
        } else if (theirs) {
            buf_puts(&settled, theirs);
            scope_set(&reading->conversion->replaced, name, "", RANK_FILE);
        }
    }
    return buf_take(&settled);
}

/* Appends it piece by piece. Returns whether any piece needed quotes. */
static bool write_pieces(char *rest, struct buf *out)
{
    bool has_quotes = false;
    while (rest) {
        const char *name = NULL, *text = next_piece(&rest, &name);
        size_t start = out->length;
        if (*text)
            words_quote(text, out);
        has_quotes |= out->length - start > strlen(text);
        if (name)
            buf_printf(out, "${%s}", name);
    }
    return has_quotes;
}

static void write_in_quotes(const char *marked, struct buf *out)
{
    buf_putc(out, '"');
    for (const char *at = marked; *at; at++) {
        if (*at == *MARK_OPEN || *at == *MARK_CLOSE)
            buf_puts(out, *at == *MARK_OPEN ? "${" : "}");
        else
            buf_printf(out, strchr("\"\\$", *at) ? "\\%c" : "%c", *at);
    }
    buf_putc(out, '"');
}

void word_write(struct reading *reading, const char *marked, struct buf *out)
{
    char *word = settle_marks(reading, marked);
    size_t start = out->length;
    if (!strchr(word, *MARK_OPEN)) {
        words_quote(word, out);
    } else if (write_pieces(arena_text(&reading->arena, word), out) && !strpbrk(word, "\n\r")) {
        out->length = start;
        write_in_quotes(word, out);
    }
    free(word);
}

void put_key(struct reading *reading, struct raw_section *out, const char *key,
             const struct ini_option *option, const char *format, ...)
{
    struct buf value = {0};
    va_list args;
    va_start(args, format);
    buf_vprintf(&value, format, args);
    va_end(args);
    bool is_first = !raw_find(out, key);
    struct entry *entry =
        document_add_entry(reading->conversion->import->document, out, key, buf_text(&value),
                           option ? option->origin : out->origin);
    if (option && is_first)
        entry->comments = option->comments;
    buf_free(&value);
}

void put_word(struct reading *reading, struct raw_section *out, const char *key,
              const struct ini_option *option, const char *marked)
{
    if (!marked)
        return;
    struct buf value = {0};
    word_write(reading, marked, &value);
    put_key(reading, out, key, option, "%s", buf_text(&value));
    buf_free(&value);
}

void put_environment(struct reading *reading, struct raw_section *out)
{
    const struct ini_option *option = option_find(reading, "environment");
    word_list words = {0};
    option_words(reading, option, split_assignments, &words);
    struct buf lines = {0};
    for (size_t i = 0; i + 1 < words.count; i += 2) {
        word_write(reading, words.items[i].marked, &lines);
        buf_putc(&lines, '=');
        word_write(reading, words.items[i + 1].marked, &lines);
        buf_putc(&lines, '\n');
        scope_set(&reading->ours, words.items[i].text, words.items[i + 1].text, RANK_FILE);
    }
    /* Only now: to supervisord, one assignment does not see the one before. */
    for (size_t i = 0; i + 1 < words.count; i += 2)
        scope_set(&reading->theirs, words.items[i].text, words.items[i + 1].text, RANK_FILE);

    for (size_t i = 0; lines.length <= ENV_COLUMNS && i + 1 < lines.length; i++)
        if (lines.data[i] == '\n')
            lines.data[i] = ' ';
    for (char *rest = (char *)buf_text(&lines), *line; (line = next_line(&rest));)
        put_key(reading, out, "env", option, "%s", line);
    buf_free(&lines);
    VEC_FREE(&words);
}
