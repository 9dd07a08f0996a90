#include "spec/import/percent.h"

#include "base/text.h"
#include "spec/characters.h"
#include "spec/import/shlex.h"
#include "spec/words.h"

#define INSTANCE "COPPICE_INSTANCE"

/* %(NAME)FLAGS WIDTH .PRECISION CONVERSION */
struct placeholder {
    char *name, *flags;
    long width, precision; /* the latter is -1 if not given */
    char conversion;
};

struct meaning {
    const char *text;
    bool is_number;
    const char *variable; /* one that has the same value, or null */
};

static long read_number(const char **at)
{
    char *end = NULL;
    long number = strspn(*at, DIGITS) ? strtol(*at, &end, 10) : 0;
    if (end)
        *at = end;
    return number;
}

/* `at` is the (. Returns the conversion's letter, or the end of the text. */
static const char *read_field(const char *at, struct placeholder *field)
{
    size_t length = strcspn(++at, ")");
    field->name = xstrndup(at, length);
    at += length + (at[length] == ')');
    field->flags = xstrndup(at, strspn(at, "-+ #0"));
    at += strlen(field->flags);
    field->width = read_number(&at);
    field->precision = -1;
    if (*at == '.') {
        at++;
        field->precision = read_number(&at);
    }
    at += *at && strchr("hlL", *at);
    field->conversion = *at;
    return at;
}

static struct meaning look_up(const char *name, const struct percent_names *names,
                              struct buf *error)
{
    if (text_starts_with(name, "ENV_")) {
        const char *variable = name + strlen("ENV_"),
                   *value = scope_get(names->variables, variable);
        if (!value)
            buf_printf(error, "$%.200s is not set; set it, even if to nothing", variable);
        else if (strpbrk(value, MARK_OPEN MARK_CLOSE))
            buf_printf(error, "$%.200s is not UTF-8 text", variable);
        return (struct meaning){value, false, variable};
    }
    const struct {
        const char *name;
        struct meaning meaning;
    } known[] = {
        {"here", {.text = names->here}},
        {"host_node_name", {.text = names->host_node_name}},
        {"program_name", {.text = names->program_name}},
        {"group_name", {.text = names->group_name}},
        {"process_num",
         {names->process_num, true, scope_get(names->variables, INSTANCE) ? INSTANCE : NULL}},
        {"numprocs", {names->numprocs, true, NULL}},
    };
    for (size_t i = 0; i < COUNT_OF(known); i++)
        if (known[i].meaning.text && !strcmp(known[i].name, name))
            return known[i].meaning;
    buf_printf(error, "%%(%.80s) is not known here; write ", name);
    for (size_t i = 0; i < COUNT_OF(known); i++)
        if (known[i].meaning.text)
            buf_printf(error, "%s, ", known[i].name);
    buf_puts(error, "ENV_ and a variable's name, or %% for a plain %");
    return (struct meaning){0};
}

static void repeat(struct buf *out, char byte, long times)
{
    for (; times > 0; times--)
        buf_putc(out, byte);
}

static void format_text(const struct placeholder *field, const char *text, struct buf *out)
{
    long characters = 0;
    size_t size = 0;
    for (; text[size] && characters != field->precision; characters++)
        for (size++; ((unsigned char)text[size] & 0xc0) == 0x80;)
            size++;
    bool is_left = strchr(field->flags, '-');
    repeat(out, ' ', is_left ? 0 : field->width - characters);
    buf_append(out, text, size);
    repeat(out, ' ', is_left ? field->width - characters : 0);
}

static void format_number(const struct placeholder *field, long long number, struct buf *out)
{
    const char *flags = field->flags;
    char conversion = field->conversion;
    struct buf text = {0};
    buf_puts(&text, number < 0 ? "-" : strchr(flags, '+') ? "+" : strchr(flags, ' ') ? " " : "");
    if (strchr(flags, '#') && strchr("xXo", conversion))
        buf_printf(&text, "0%c", conversion);
    int digits = field->precision > 1 ? (int)field->precision : 1;
    if (strchr(flags, '0') && !strchr(flags, '-') && field->width - (long)text.length > digits)
        digits = (int)(field->width - (long)text.length);
    buf_printf(&text,
               conversion == 'x'   ? "%.*llx"
               : conversion == 'X' ? "%.*llX"
               : conversion == 'o' ? "%.*llo"
                                   : "%.*llu",
               digits, (unsigned long long)llabs(number));
    struct placeholder whole = *field;
    whole.precision = -1;
    format_text(&whole, buf_text(&text), out);
    buf_free(&text);
}

static void format(const struct placeholder *field, struct meaning meaning, struct buf *out,
                   struct buf *error)
{
    if (field->width > MAX_FIELD_WIDTH || field->precision > MAX_FIELD_WIDTH)
        buf_printf(error, "%%(%.80s) is wider than the limit of %d", field->name, MAX_FIELD_WIDTH);
    else if (field->conversion == 's' || (field->conversion == 'r' && meaning.is_number))
        format_text(field, meaning.text, out);
    else if (meaning.is_number && field->conversion && strchr("diuxXo", field->conversion))
        format_number(field, strtoll(meaning.text, NULL, 10), out);
    else
        buf_printf(error, "%%(%.80s) needs an s%s after it", field->name,
                   meaning.is_number ? " or a d" : "");
}

static bool may_keep(const struct placeholder *field, struct meaning meaning, enum keeping keeping)
{
    const char *variable = meaning.variable;
    bool is_as_it_stands =
        field->width == 0 && field->precision < 0 && !*field->flags &&
        (field->conversion == 's' || (meaning.is_number && field->conversion == 'd'));
    if (!variable || !*variable || variable[variable_name_length(variable)] || !is_as_it_stands)
        return false;
    bool is_word = *meaning.text && !strpbrk(meaning.text, " \t\r\n'\"\\,");
    return keeping == KEEP_ALL || (keeping == KEEP_SINGLE_WORDS && is_word);
}

bool percent_expand(const char *text, const struct percent_names *names, enum keeping keeping,
                    struct scope *replaced, struct buf *out, struct buf *error)
{
    for (const char *at = text; *at && !error->length; at++) {
        if (out->length > MAX_VALUE_BYTES) {
            buf_printf(error, "this value grows past the limit of %d MB", MAX_VALUE_BYTES >> 20);
        } else if (*at != '%' || *++at == '%') {
            buf_putc(out, *at);
        } else if (*at != '(') {
            buf_puts(error,
                     "a % must start a field such as %(program_name)s; write %% for a plain %");
            break;
        } else {
            struct placeholder field;
            at = read_field(at, &field);
            struct meaning meaning = look_up(field.name, names, error);
            if (meaning.text && !error->length && may_keep(&field, meaning, keeping)) {
                buf_printf(out, MARK_OPEN "%s" MARK_CLOSE, meaning.variable);
            } else if (meaning.text && !error->length) {
                format(&field, meaning, out, error);
                if (replaced && meaning.variable && !meaning.is_number)
                    scope_set(replaced, meaning.variable, "", RANK_FILE);
            }
            free(field.name);
            free(field.flags);
            if (!*at)
                break;
        }
    }
    return !error->length;
}
