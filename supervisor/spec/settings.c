#include "spec/settings.h"

#include <inttypes.h>
#include <signal.h>

#include "base/cron.h"
#include "base/duration.h"
#include "base/signals.h"
#include "base/suggest.h"
#include "spec/characters.h"
#include "spec/globs.h"
#include "spec/storage.h"
#include "spec/timezone.h"
#include "spec/words.h"

struct setting {
    const struct key *key;
    struct section *section;
    void *field;
    const struct setting_place *place;
    const char *value; /* as written */
    char *text;        /* expanded, for the types that ask; may be overwritten */
};

static void refuse(const struct setting *setting, const char *text, const char *expected)
{
    buf_printf(setting->place->error, "\"%.80s\" is not %s", text, expected);
}

static void append_bound(const struct key *key, uint64_t bound, struct buf *out)
{
    if (key->type == VALUE_DURATION)
        buf_puts(out, duration_exact(bound).text);
    else if (key->type == VALUE_SIZE && bound >= 1024)
        buf_printf(out, "%" PRIu64 "KB", bound >> 10);
    else if (key->type == VALUE_CORES)
        buf_printf(out, "%g", (double)bound / 1000);
    else
        buf_printf(out, "%" PRIu64, bound);
}

static bool means_nothing(const char *text)
{
    return is_keyword(text, "none") || is_keyword(text, "never") || is_keyword(text, "off");
}

static bool means_no_bound(const char *text)
{
    return means_nothing(text) || is_keyword(text, "unlimited") || is_keyword(text, "infinity");
}

static void set_number(const struct setting *setting, bool (*parse)(const char *, uint64_t *),
                       const char *expected)
{
    const struct key *key = setting->key;
    struct buf *error = setting->place->error;
    if (key->least == 0 && key->most == UNLIMITED && means_nothing(setting->text)) {
        buf_printf(error, "\"%s\" could mean 0 or unlimited; write one of those", setting->text);
        return;
    }
    uint64_t number = UNLIMITED;
    if (key->most != UNLIMITED || !means_no_bound(setting->text)) {
        if (!parse(setting->text, &number)) {
            refuse(setting, setting->text, expected);
            buf_puts(error, key->most == UNLIMITED ? ", or unlimited" : "");
            return;
        }
        if (!number && key->least && key->most == UNLIMITED)
            number = UNLIMITED;
    }
    if (number >= key->least && number <= key->most) {
        *(uint64_t *)setting->field = number;
        return;
    }
    buf_printf(error, "%.80s is out of range; the %s is ", setting->text,
               number < key->least ? "least" : "limit");
    append_bound(key, number < key->least ? key->least : key->most, error);
}

static void set_count(const struct setting *setting)
{
    set_number(setting, parse_count, "a whole number");
}

static void set_percent(const struct setting *setting)
{
    char *sign = strchr(setting->text, '%');
    if (sign && !sign[1]) {
        *sign = '\0';
        trim(setting->text);
    }
    set_number(setting, parse_count, "a percentage such as 30%");
}

static const char a_duration[] = "a duration such as 250ms, 1.5s, 5m, 2h or 1d";

static void set_duration(const struct setting *setting)
{
    set_number(setting, parse_duration, a_duration);
}

static void set_size(const struct setting *setting)
{
    set_number(setting, parse_size, "a size such as 512KB, 64MB or 1GB");
}

static void set_cores(const struct setting *setting)
{
    set_number(setting, parse_cores, "a number of processors such as 2, 0.5 or 150%");
}

static void set_boolean(const struct setting *setting)
{
    if (!parse_boolean(setting->text, setting->field))
        refuse(setting, setting->text, "true or false");
}

/* Returns its index, or -1 after an error. */
static int match_keyword(const struct setting *setting, const char *text,
                         const char *const *keywords)
{
    for (int i = 0; keywords[i]; i++)
        if (*keywords[i] && is_keyword(text, keywords[i]))
            return i;

    struct buf *error = setting->place->error;
    struct guess guess = {.typed = text};
    refuse(setting, text, "");
    for (const char *const *keyword = keywords; *keyword; keyword++) {
        guess_offer(&guess, *keyword);
        if (**keyword)
            buf_printf(error, "%s%s", *keyword, !keyword[1] ? "" : keyword[2] ? ", " : " or ");
    }
    if (guess.best)
        buf_printf(error, "; did you mean \"%s\"?", guess.best);
    return -1;
}

static void set_keyword(const struct setting *setting)
{
    int index = match_keyword(setting, setting->text, setting->key->keywords);
    if (index >= 0)
        memcpy(setting->field, &index, sizeof index);
}

static void set_critical(const struct setting *setting)
{
    static const char *const keywords[] = {"false", "true", "on_failure", NULL};
    bool is_critical = false;
    int index = parse_boolean(setting->text, &is_critical)
                    ? is_critical
                    : match_keyword(setting, setting->text, keywords);
    if (index >= 0)
        setting->section->worker.critical = (enum critical)index;
}

static void set_signal(const struct setting *setting)
{
    int number = signal_from_name(setting->text);
    if (number)
        *(int *)setting->field = number;
    else
        refuse(setting, setting->text, "a signal such as TERM, INT, QUIT or 15");
}

static void set_integer(const struct setting *setting, int base, long least, long most,
                        const char *expected)
{
    char *end = NULL;
    long number = strtol(setting->text, &end, base);
    if (*end || number < least || number > most)
        refuse(setting, setting->text, expected);
    else
        *(int *)setting->field = (int)number;
}

static void set_umask(const struct setting *setting)
{
    set_integer(setting, 8, 0, 0777, "an octal mask such as 022");
}

static void set_nice(const struct setting *setting)
{
    set_integer(setting, 10, -20, 19, "a number from -20 to 19");
}

/* LOW..HIGH, or one value for both. */
static bool parse_range(const char *text, const char *separator,
                        bool (*parse)(const char *, uint64_t *), uint64_t *low, uint64_t *high)
{
    char *copy = xstrdup(text);
    char *second = strstr(copy, separator);
    if (second) {
        *second = '\0';
        second += strlen(separator);
    }
    bool is_good = parse(trim(copy), low) && parse(trim(second ? second : copy), high);
    free(copy);
    return is_good && *low <= *high;
}

static void set_backoff(const struct setting *setting)
{
    enum { LONGEST_PAUSE_MS = 7 * 86400000 };
    struct backoff backoff = {0};
    if (!is_keyword(setting->text, "none") &&
        (!parse_range(setting->text, "..", parse_duration, &backoff.first_ms,
                      &backoff.longest_ms) ||
         (!backoff.first_ms && backoff.longest_ms)))
        refuse(setting, setting->text,
               "a first and a longest pause such as 100ms..30s, one fixed pause, or 0");
    else if (backoff.longest_ms > LONGEST_PAUSE_MS)
        buf_printf(setting->place->error, "the limit for a pause is %s",
                   duration_exact(LONGEST_PAUSE_MS).text);
    else
        setting->section->backoff = backoff;
}

static bool parse_count_or_cpus(const char *text, uint64_t *count)
{
    if (!is_keyword(text, "cpus"))
        return parse_count(text, count);
    *count = usable_cpus();
    return true;
}

static void set_pool_size(const struct setting *setting)
{
    uint64_t least = 0, most = 0;
    bool is_good = parse_range(setting->text, "..", parse_count_or_cpus, &least, &most);
    /* 4..cpus is not wrong for being run on a machine with two. */
    if (!is_good && most && strcasestr(setting->text, "cpus") && least > most) {
        least = most = after_prefix(setting->text, "cpus") ? most : least;
        is_good = true;
    }
    if (!is_good) {
        refuse(setting, setting->text, "a number, cpus, or MIN..MAX such as 2..8");
    } else if (!least) {
        buf_puts(setting->place->error,
                 "a pool has at least 1 routee; to run none, use `autostart` or `on_demand`");
    } else if (most > MAX_POOL_SIZE) {
        buf_printf(setting->place->error, "the limit for a pool is %d", MAX_POOL_SIZE);
    } else {
        setting->section->min_size = least;
        setting->section->max_size = most;
    }
}

static void set_text(const struct setting *setting)
{
    *(const char **)setting->field = arena_share_text(setting->place->arena, setting->text);
}

static void set_path(const struct setting *setting)
{
    *(const char **)setting->field = resolve_path(setting->text, setting->place);
}

static void set_address(const struct setting *setting)
{
    parse_address(setting->text, setting->place, setting->field);
}

static void set_port(const struct setting *setting)
{
    parse_port(setting->text, setting->place, setting->field);
}

static void add_address(const struct setting *setting, const char *text)
{
    struct address_list *list = setting->field;
    struct address address = {0};
    if (list->count == MAX_LISTEN) {
        buf_printf(setting->place->error, "the limit is %d sockets", MAX_LISTEN);
    } else if (parse_address(text, setting->place, &address)) {
        struct address *items =
            arena_alloc(setting->place->arena, (list->count + 1) * sizeof address);
        if (list->count)
            memcpy(items, list->items, list->count * sizeof address);
        items[list->count++] = address;
        list->items = items;
    }
}

/* Calls `take` with each item of a list, until there is an error. */
static void each_item(const struct setting *setting,
                      void (*take)(const struct setting *, const char *))
{
    const struct setting_place *place = setting->place;
    struct arena scratch = {0};
    char **items = expand_words(setting->value, SPLIT_LIST, place->scope, &scratch, place->error);
    for (; items && *items && !place->error->length; items++)
        take(setting, *items);
    arena_free(&scratch);
}

static void set_addresses(const struct setting *setting)
{
    /* One path may hold spaces without quotes. */
    if (after_prefix(setting->text, "unix:") && !strchr(setting->text + strlen("unix:"), ':'))
        add_address(setting, setting->text);
    else
        each_item(setting, add_address);
}

/* Marks the numbers of one item, N or LOW-HIGH, in the bitmap that is the setting's field. */
static bool add_bits(const struct setting *setting, const char *item, uint64_t bound)
{
    uint64_t low = 0, high = 0;
    if (!parse_range(item, strstr(item, "..") ? ".." : "-", parse_count, &low, &high) ||
        high >= bound)
        return false;
    for (uint8_t *bits = setting->field; low <= high; low++)
        bits[low / 8] |= (uint8_t)(1U << low % 8);
    return true;
}

static void add_codes(const struct setting *setting, const char *item)
{
    if (!add_bits(setting, item, 256))
        refuse(setting, item, "an exit code from 0 to 255");
}

static void set_codes(const struct setting *setting)
{
    memset(setting->field, 0, setting->key->size);
    each_item(setting, add_codes);
}

static void add_cpus(const struct setting *setting, const char *item)
{
    if (!add_bits(setting, item, MAX_CPUS))
        refuse(setting, item, "a CPU's number below 1024, or a range such as 0-3");
}

static void set_cpus(const struct setting *setting)
{
    uint8_t bits[MAX_CPUS / 8] = {0};
    struct setting into_bits = *setting;
    into_bits.field = bits;
    each_item(&into_bits, add_cpus);

    uint16_t cpus[MAX_CPUS];
    struct cpu_list *list = setting->field;
    for (unsigned cpu = 0; cpu < MAX_CPUS; cpu++)
        if (bits[cpu / 8] & 1U << cpu % 8)
            cpus[list->count++] = (uint16_t)cpu;
    list->items = arena_share(setting->place->arena, cpus, list->count * sizeof *cpus);
}

static void set_hook(const struct setting *setting)
{
    struct buf *error = setting->place->error;
    setting->section->spec->on_event = parse_command(setting->value, setting->place);
    if (error->length) {
        buf_puts(error, ". For a shell, or the event's variables, write on_event = sh -c '...'");
    }
}

static void set_schedule(const struct setting *setting)
{
    struct cron cron;
    cron_parse(setting->text, &cron, setting->place->error);
    /* Even a bad one, or the keys that go with it would draw errors too. */
    setting->section->schedule = arena_share(setting->place->arena, &cron, sizeof cron);
}

static void set_zone(const struct setting *setting)
{
    struct section *section = setting->section;
    section->zone = timezone_find(section->spec, setting->text, setting->place->error);
}

static void set_globs(const struct setting *setting)
{
    bool is_on = false;
    if (parse_boolean(setting->value, &is_on))
        refuse(setting, setting->value, "a list of patterns, such as `src` or `**/*.py`");
    else
        globs_read(setting->value, setting->field == &setting->section->watch.ignored,
                   setting->place, setting->field);
}

static void set_template(const struct setting *setting)
{
    *(const char **)setting->field = arena_share_text(setting->place->arena, setting->value);
}

static void set_path_template(const struct setting *setting)
{
    const struct setting_place *place = setting->place;
    *(struct path_template *)setting->field =
        (struct path_template){arena_share_text(place->arena, setting->value), place->directory};
}

static void set_shell(const struct setting *setting)
{
    setting->section->worker.is_shell = true;
    if (strlen(setting->value) > MAX_WORD_BYTES)
        buf_puts(setting->place->error, "this is past Linux's limit of 128 KB; put it in a script");
    set_template(setting);
}

static void set_health(const struct setting *setting)
{
    ((struct health_rules *)setting->section->health)->has_probe = true;
    set_template(setting);
}

static void set_ready_from_text(const struct setting *setting, const char *text)
{
    static const char *const keywords[] = {"spawn",
                                           "notify",
                                           "exit",
                                           "fork",
                                           "delay:DURATION",
                                           "log:REGEX",
                                           "tcp:PORT",
                                           "unix:PATH",
                                           "http://HOST:PORT/PATH",
                                           "exec:COMMAND",
                                           NULL};
    struct worker_rules *rules = &setting->section->worker;
    const char *delay = after_prefix(text, "delay:"), *pattern = after_prefix(text, "log:");
    if (pattern) {
        rules->ready = READY_LOG;
        rules->ready_pattern = parse_pattern(pattern, setting->place);
    } else if (delay) {
        rules->ready = READY_DELAY;
        if (!parse_duration(skip_blanks(delay), &rules->ready_delay_ms))
            refuse(setting, delay, a_duration);
    } else if (is_probe(text)) {
        rules->ready = READY_PROBE;
        set_template(setting);
    } else {
        int index = match_keyword(setting, text, keywords);
        if (index >= 0)
            rules->ready = (enum readiness)index;
    }
}

static void set_ready(const struct setting *setting)
{
    const struct setting_place *place = setting->place;
    char *written = unwrap_quotes(setting->value);
    struct buf text = {0};
    if (after_prefix(written, "log:") || is_probe(written))
        set_ready_from_text(setting, written);
    else if (expand_text(setting->value, place->scope, &text, place->error))
        set_ready_from_text(setting, buf_text(&text));
    buf_free(&text);
    free(written);
}

static const struct setter {
    void (*set)(const struct setting *setting);
    enum { EXPANDED, AS_WRITTEN } form;
} setters[] = {
    [VALUE_COUNT] = {set_count, EXPANDED},
    [VALUE_PERCENT] = {set_percent, EXPANDED},
    [VALUE_DURATION] = {set_duration, EXPANDED},
    [VALUE_SIZE] = {set_size, EXPANDED},
    [VALUE_BOOLEAN] = {set_boolean, EXPANDED},
    [VALUE_KEYWORD] = {set_keyword, EXPANDED},
    [VALUE_CRITICAL] = {set_critical, EXPANDED},
    [VALUE_SIGNAL] = {set_signal, EXPANDED},
    [VALUE_UMASK] = {set_umask, EXPANDED},
    [VALUE_NICE] = {set_nice, EXPANDED},
    [VALUE_BACKOFF] = {set_backoff, EXPANDED},
    [VALUE_POOL_SIZE] = {set_pool_size, EXPANDED},
    [VALUE_TEXT] = {set_text, EXPANDED},
    [VALUE_PATH] = {set_path, EXPANDED},
    [VALUE_ADDRESS] = {set_address, EXPANDED},
    [VALUE_ADDRESSES] = {set_addresses, EXPANDED},
    [VALUE_PORT] = {set_port, EXPANDED},
    [VALUE_CODES] = {set_codes, AS_WRITTEN},
    [VALUE_CPUS] = {set_cpus, AS_WRITTEN},
    [VALUE_SCHEDULE] = {set_schedule, EXPANDED},
    [VALUE_ZONE] = {set_zone, EXPANDED},
    [VALUE_GLOBS] = {set_globs, AS_WRITTEN},
    [VALUE_HOOK] = {set_hook, AS_WRITTEN},
    [VALUE_COMMAND] = {set_template, AS_WRITTEN},
    [VALUE_SHELL] = {set_shell, AS_WRITTEN},
    [VALUE_DIRECTORY] = {set_path_template, AS_WRITTEN},
    [VALUE_LOG] = {set_path_template, AS_WRITTEN},
    [VALUE_STDERR_LOG] = {set_path_template, AS_WRITTEN},
    [VALUE_READY] = {set_ready, AS_WRITTEN},
    [VALUE_HEALTH] = {set_health, AS_WRITTEN},
    [VALUE_ERRAND] = {set_template, AS_WRITTEN},
    [VALUE_PID_FILE] = {set_template, AS_WRITTEN},
    [VALUE_CORES] = {set_cores, EXPANDED},
};

void setting_apply(const struct key *key, const char *value, struct section *section,
                   const struct setting_place *place)
{
    if (key->type >= COUNT_OF(setters))
        return;
    const struct setter *setter = &setters[key->type];
    struct setting setting = {key, section, key_field(key, section), place, value, NULL};
    struct buf text = {0};
    if (setter->form == EXPANDED && expand_text(value, place->scope, &text, place->error))
        setting.text = (char *)buf_text(&text);
    if (setting.text ? !*setting.text : !*value)
        buf_puts(place->error, "the value is empty; give one, or remove the line");
    else if (!place->error->length)
        setter->set(&setting);
    buf_free(&text);
}
