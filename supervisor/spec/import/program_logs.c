/* Where a supervisord program's output goes. */
#include <inttypes.h>

#include "spec/characters.h"
#include "spec/import/program.h"
#include "spec/import/stand_in.h"
#include "spec/keys.h"

enum { THEIR_SIZE = 50 << 20, THEIR_BACKUPS = 10, OUR_SIZE = 64 << 20, OUR_BACKUPS = 5 };

struct stream {
    const struct ini_option *option, *size_option, *backups_option;
    const char *target;      /* a marked native value */
    const char *path;        /* as the file has it; null for a log that is none, or has no name */
    bool is_file, is_copied; /* to syslog */
    unsigned mode;
    uint64_t size; /* or UNLIMITED */
    int64_t backups;
};

static const struct ini_option *stream_option(struct reading *reading, const char *stream,
                                              const char *suffix)
{
    char *key = xasprintf("%s_%s", stream, suffix);
    const struct ini_option *option = option_find(reading, key);
    free(key);
    return option;
}

static const char *keep(struct reading *reading, char *text)
{
    const char *kept = arena_text(&reading->arena, text);
    free(text);
    return kept;
}

static bool is_device(const char *path)
{
    return (after_prefix(path, "/dev/") && !after_prefix(path, "/dev/shm/")) ||
           after_prefix(path, "/proc/");
}

static const char *file_target(struct reading *reading, struct word path)
{
    const char *home = scope_get(reading->conversion->import->environment, "HOME");
    if (home && after_prefix(path.text, "~/"))
        return keep(reading, path_join(home, path.text + strlen("~/")));
    const char *placed = place_path(reading, path);
    bool is_word_of_ours = is_keyword(path.text, "stdout") || is_keyword(path.text, "stderr") ||
                           is_keyword(path.text, "syslog");
    return is_word_of_ours && *placed != '/' ? keep(reading, xasprintf("./%s", placed)) : placed;
}

static struct stream read_stream(struct reading *reading, const char *name, const char *process)
{
    struct stream stream = {
        .option = stream_option(reading, name, "logfile"),
        .size_option = stream_option(reading, name, "logfile_maxbytes"),
        .backups_option = stream_option(reading, name, "logfile_backups"),
        .target = "stdout",
        .mode = 0666 & ~reading->conversion->log_umask,
    };
    stream.size = option_size(reading, stream.size_option, THEIR_SIZE);
    stream.size = stream.size ? stream.size : UNLIMITED;
    stream.backups = option_at_most(reading, stream.backups_option, THEIR_BACKUPS,
                                    (int64_t)key_find("log_keep")->most);

    struct word path = option_word(reading, stream.option);
    const char *text = path.text ? path.text : "auto";
    const struct ini_option *syslog = stream_option(reading, name, "syslog");
    bool to_syslog = option_boolean(reading, syslog, false);
    const char *directory = reading->conversion->log_directory;
    if (!*text || is_keyword(text, "none") || is_keyword(text, "off") ||
        !strcmp(text, "/dev/null")) {
        stream.target = to_syslog ? "syslog" : "none";
        stream.path = *text == '/' ? text : NULL;
    } else if (is_keyword(text, "auto")) {
        stream.is_file = directory != NULL;
        stream.mode &= 0600; /* it makes these as temporary files */
        if (stream.is_file)
            stream.target = stream.path = auto_log_path(reading, process, name);
        else if (to_syslog)
            stream.target = "syslog";
    } else if (is_keyword(text, "syslog")) {
        stream.target = "syslog";
    } else {
        stream.target = file_target(reading, path);
        stream.is_file = !is_device(text);
        stream.path = after_prefix(text, "~/") ? stream.target : text;
    }
    stream.is_copied = to_syslog && strcmp(stream.target, "syslog") != 0;
    return stream;
}

static void put_rotation(struct reading *reading, const struct stream *stream,
                         struct raw_section *out)
{
    static const char *const units[] = {"", "KB", "MB", "GB"};
    uint64_t size = stream->size;
    if (size == UNLIMITED) {
        put_key(reading, out, "log_max_size", stream->size_option, "none");
        return;
    }
    size_t unit = 0;
    for (; size % 1024 == 0 && unit + 1 < COUNT_OF(units); unit++)
        size /= 1024;
    if (stream->size != OUR_SIZE)
        put_key(reading, out, "log_max_size", stream->size_option, "%" PRIu64 "%s", size,
                units[unit]);
    if (stream->backups != OUR_BACKUPS)
        put_key(reading, out, "log_keep", stream->backups_option, "%" PRId64, stream->backups);
}

/* Coppice has one rule for both of a worker's files. Take the one that keeps more. */
static void merge_rotation(struct reading *reading, struct stream *into, const struct stream *other)
{
    const struct ini_option *differing = NULL;
    if (into->backups != other->backups)
        differing = into->backups_option ? into->backups_option : other->backups_option;
    if (into->size != other->size)
        differing = into->size_option ? into->size_option : other->size_option;
    if (differing)
        option_warning(reading, differing,
                       "Coppice rotates a program's two logs alike, by the larger size and count");
    into->size = into->size > other->size ? into->size : other->size;
    into->backups = into->backups > other->backups ? into->backups : other->backups;
}

static void put_access(struct reading *reading, const struct stream *output,
                       const struct stream *errors, struct raw_section *out)
{
    const struct stream *first = output->is_file ? output : errors;
    put_key(reading, out, "log_mode", first->option, "%04o", first->mode);
    if (errors->is_file && errors->mode != first->mode)
        put_key(reading, out, "stderr_log_mode", errors->option, "%04o", errors->mode);
    const struct ini_option *owner = reading->conversion->user;
    put_word(reading, out, "log_owner", owner, option_word(reading, owner).marked);
}

struct log_files put_logs(struct reading *reading, const char *process_name,
                          struct raw_section *out)
{
    struct stream output = read_stream(reading, "stdout", process_name);
    const struct ini_option *ignored = option_find(reading, "stderr_logfile");
    /* Nobody wants to read READY and OK among the programs' output. */
    if (out->tie == TIE_DIALOGUE && !output.path)
        output.target = "none";
    struct stream errors = output;
    bool is_redirected = option_boolean(reading, option_find(reading, "redirect_stderr"), false);
    if (!is_redirected)
        errors = read_stream(reading, "stderr", process_name);
    else if (ignored && !is_keyword(ignored->value, "auto") && !is_keyword(ignored->value, "none"))
        option_warning(reading, ignored,
                       "this has no effect beside redirect_stderr, as under supervisord");

    if (strcmp(output.target, "stdout") != 0)
        put_word(reading, out, "log", output.option, output.target);
    if (strcmp(errors.target, output.target) != 0)
        put_word(reading, out, "stderr_log", errors.option, errors.target);
    if (output.is_copied || errors.is_copied)
        put_key(reading, out, "log_syslog", output.is_copied ? output.option : errors.option, "%s",
                !errors.is_copied   ? "stdout"
                : !output.is_copied ? "stderr"
                                    : "both");
    if (reading->conversion->strips_ansi)
        put_key(reading, out, "log_plain", NULL, "true");
    if (output.is_file && errors.is_file)
        merge_rotation(reading, &output, &errors);
    if (output.is_file || errors.is_file) {
        put_rotation(reading, output.is_file ? &output : &errors, out);
        put_access(reading, &output, &errors, out);
    }
    return (struct log_files){output.path, is_redirected ? NULL : errors.path};
}
