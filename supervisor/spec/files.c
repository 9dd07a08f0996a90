#include "spec/files.h"

#include <errno.h>
#include <fcntl.h>
#include <glob.h>
#include <libgen.h>
#include <sched.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/bytes.h"
#include "base/fd.h"
#include "base/hash.h"
#include "base/text.h"
#include "spec/cpu_quota.h"
#include "spec/load.h"
#include "spec/transcript.h"

static const char *read_descriptor(int fd, struct buf *bytes)
{
    static const char too_large[] = "it is larger than the limit of 16 MB; split it with `include`";
    struct stat status;
    if (fstat(fd, &status))
        return strerror(errno);
    if (S_ISDIR(status.st_mode))
        return "it is a directory; name a file in it";
    if (!S_ISREG(status.st_mode))
        return "it is not a regular file, so it could not be read again for a reload";
    if (status.st_size > MAX_FILE_BYTES)
        return too_large;
    int error = read_up_to(fd, MAX_FILE_BYTES + 1, bytes);
    return error ? strerror(error) : bytes->length > MAX_FILE_BYTES ? too_large : NULL;
}

static bool read_file(const char *path, struct buf *bytes)
{
    /* Without O_NONBLOCK, opening a FIFO would hang. */
    int fd = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK | O_NOCTTY);
    const char *problem = fd < 0 ? strerror(errno) : read_descriptor(fd, bytes);
    fd_close(&fd);
    if (problem) {
        buf_free(bytes);
        buf_puts(bytes, problem);
    }
    return !problem;
}

bool file_read_bytes(const char *path, struct buf *bytes)
{
    return transcript_ask("read", read_file, path, bytes);
}

static bool check_line(const char *line, size_t size, struct origin origin,
                       struct diagnostics *diagnostics)
{
    if (memchr(line, '\0', size))
        report_error(diagnostics, origin,
                     "this is not UTF-8 text: it has a NUL byte, as a binary or UTF-16 file does");
    else if (size > MAX_LINE_BYTES)
        report_error(diagnostics, origin, "this line is longer than the limit of %d KB",
                     MAX_LINE_BYTES >> 10);
    else if (!text_is_utf8(line, size))
        report_error(diagnostics, origin,
                     "this line is not UTF-8 text (is it Latin-1?); save the file as UTF-8");
    else
        return true;
    return false;
}

char *text_from_bytes(const char *bytes, size_t size, const char *path,
                      struct diagnostics *diagnostics)
{
    struct origin origin = {path, 1};
    if (size >= 2 && (!memcmp(bytes, "\xff\xfe", 2) || !memcmp(bytes, "\xfe\xff", 2))) {
        report_error(diagnostics, origin, "this file is UTF-16 text; save it as UTF-8");
        return NULL;
    }
    struct buf text = {0};
    size_t at = size - bytes_without_bom((struct bytes){bytes, size}).size;
    for (; at < size; origin.line++) {
        size_t start = at;
        while (at < size && bytes[at] != '\n' && bytes[at] != '\r')
            at++;
        if (!check_line(bytes + start, at - start, origin, diagnostics)) {
            buf_free(&text);
            return NULL;
        }
        buf_append(&text, bytes + start, at - start);
        buf_putc(&text, '\n');
        at += at + 1 < size && bytes[at] == '\r' && bytes[at + 1] == '\n' ? 2 : 1;
    }
    return buf_take(&text);
}

char *sources_read(struct config_files *sources, const char *path, struct origin wanted_by,
                   struct diagnostics *diagnostics)
{
    if (sources->files.count >= MAX_FILES || sources->bytes > MAX_CONFIG_BYTES) {
        report_error(diagnostics, wanted_by, "the config is past the limit of %d files or %d MB",
                     MAX_FILES, MAX_CONFIG_BYTES >> 20);
        return NULL;
    }
    struct buf bytes = {0};
    char *text = NULL;
    if (!file_read_bytes(path, &bytes)) {
        report_error(diagnostics, wanted_by, "cannot read %s: %s",
                     wanted_by.line ? path : "this file", buf_text(&bytes));
    } else {
        char *absolute = path_absolute(path);
        VEC_PUSH(&sources->files, (struct source_file){arena_text(&sources->arena, absolute),
                                                       hash_bytes(bytes.data, bytes.length)});
        free(absolute);
        sources->bytes += bytes.length;
        text = text_from_bytes(buf_text(&bytes), bytes.length, path, diagnostics);
    }
    buf_free(&bytes);
    return text;
}

/* A directory that is not there matches nothing; one that cannot be read must not pass for that. */
static int is_glob_failure(const char *path, int error)
{
    (void)path;
    return error != ENOENT && error != ENOTDIR;
}

/* Each name ends with a NUL. */
static bool match_files(const char *pattern, struct buf *names)
{
    glob_t found = {0};
    int result = glob(pattern, GLOB_NOSORT | GLOB_MARK, is_glob_failure, &found);
    if (!result)
        qsort(found.gl_pathv, found.gl_pathc, sizeof *found.gl_pathv, text_order);
    for (size_t i = 0; !result && i < found.gl_pathc; i++) {
        size_t length = strlen(found.gl_pathv[i]);
        if (found.gl_pathv[i][length - 1] != '/')
            buf_append(names, found.gl_pathv[i], length + 1);
    }
    globfree(&found);
    return !result || result == GLOB_NOMATCH;
}

void sources_glob(struct config_files *sources, const char *pattern, match_list *paths)
{
    struct buf names = {0};
    /* If it fails, reading the pattern as a file will give the cause. */
    if (!transcript_ask("match", match_files, pattern, &names))
        VEC_PUSH(paths, arena_text(&sources->arena, pattern));
    for (size_t at = 0; at < names.length; at += strlen(names.data + at) + 1)
        VEC_PUSH(paths, arena_text(&sources->arena, names.data + at));
    VEC_PUSH(&sources->patterns, (struct source_file){arena_text(&sources->arena, pattern),
                                                      hash_bytes(names.data, names.length)});
    buf_free(&names);
}

void sources_free(struct config_files *sources)
{
    VEC_FREE(&sources->files);
    VEC_FREE(&sources->patterns);
    arena_free(&sources->arena);
}

static bool has_file_changed(const struct source_file *file)
{
    struct buf bytes = {0};
    bool changed =
        !read_file(file->path, &bytes) || hash_bytes(bytes.data, bytes.length) != file->hash;
    buf_free(&bytes);
    return changed;
}

static bool has_pattern_changed(const struct source_file *pattern)
{
    struct config_files sources = {0};
    match_list paths = {0};
    sources_glob(&sources, pattern->path, &paths);
    bool changed = sources.patterns.items[0].hash != pattern->hash;
    VEC_FREE(&paths);
    sources_free(&sources);
    return changed;
}

const char *spec_changed_file(const struct spec *spec)
{
    VEC_EACH (file, &spec->files)
        if (has_file_changed(file))
            return file->path;
    VEC_EACH (pattern, &spec->patterns)
        if (has_pattern_changed(pattern))
            return pattern->path;
    return NULL;
}

char *next_line(char **rest)
{
    char *line = *rest;
    if (!*line)
        return NULL;
    char *end = strchrnul(line, '\n');
    *rest = *end ? end + 1 : end;
    *end = '\0';
    return line;
}

static void append_parts(struct buf *out, const char *path)
{
    while (*path) {
        size_t length = strcspn(path, "/");
        if (length && !(length == 1 && *path == '.')) {
            buf_putc(out, '/');
            buf_append(out, path, length);
        }
        path += length + strspn(path + length, "/");
    }
}

char *path_join(const char *directory, const char *path)
{
    struct buf joined = {0};
    if (*path != '/')
        append_parts(&joined, directory);
    append_parts(&joined, path);
    if (!joined.length)
        buf_putc(&joined, '/');
    return buf_take(&joined);
}

static bool resolve_links(const char *path, struct buf *answer)
{
    char *real = realpath(path, NULL);
    buf_puts(answer, real ? real : path);
    free(real);
    return true;
}

char *path_real(const char *path)
{
    struct buf real = {0};
    transcript_ask("resolve", resolve_links, path, &real);
    return buf_take(&real);
}

static bool find_mode(const char *path, struct buf *answer)
{
    struct stat status;
    buf_printf(answer, "%d", stat(path, &status) ? -errno : (int)status.st_mode);
    return true;
}

static long ask_number(const char *topic, question *ask, const char *subject)
{
    struct buf answer = {0};
    transcript_ask(topic, ask, subject, &answer);
    long number = strtol(buf_text(&answer), NULL, 10);
    buf_free(&answer);
    return number;
}

int path_mode(const char *path)
{
    return (int)ask_number("mode", find_mode, path);
}

static bool count_cpus(const char *subject, struct buf *answer)
{
    (void)subject;
    cpu_set_t set;
    long cpus =
        sched_getaffinity(0, sizeof set, &set) ? sysconf(_SC_NPROCESSORS_ONLN) : CPU_COUNT(&set);
    uint64_t quota = cpu_quota("");
    buf_printf(answer, "%ld", cpus < 1 ? 1 : quota < (uint64_t)cpus ? (long)quota : cpus);
    return true;
}

uint64_t usable_cpus(void)
{
    return (uint64_t)ask_number("cpus", count_cpus, "");
}

/* What ".." means depends on the links before it, so those alone are resolved. */
static char *without_climbs(const char *path)
{
    const char *rest = NULL;
    for (const char *at = path; (at = strstr(at, "/../")); at++)
        rest = at + strlen("/../");
    if (!rest)
        return xstrdup(path);
    char *start = xstrndup(path, (size_t)(rest - path)), *real = path_real(start);
    char *whole = path_join(real, rest);
    free(real);
    free(start);
    return whole;
}

static bool find_current_directory(const char *subject, struct buf *answer)
{
    (void)subject;
    /* $PWD, if it is true: the links through which the user came here. */
    char *current = get_current_dir_name();
    if (current && *current != '/') {
        free(current);
        current = getcwd(NULL, 0);
    }
    buf_puts(answer, current ? current : "/proc/self/cwd");
    free(current);
    return true;
}

char *path_absolute(const char *path)
{
    struct buf current = {0};
    if (*path != '/')
        transcript_ask("directory", find_current_directory, "", &current);
    char *joined = path_join(buf_text(&current), path);
    char *absolute = without_climbs(joined);
    free(joined);
    buf_free(&current);
    return absolute;
}

char *path_directory(const char *path)
{
    char *absolute = path_absolute(path);
    char *directory = xstrdup(dirname(absolute));
    free(absolute);
    return directory;
}
