#include "coppicectl/logs/reel.h"

#include <errno.h>
#include <unistd.h>

#include "base/bounds.h"
#include "base/file_identity.h"

/* A longer one is split. Coppice writes none, even as JSON. */
enum { LONGEST_LINE = 8 << 20 };

/* ---- Opening ---- */

/* A link to /dev/stdout leads to this program's own. */
static bool is_own_output(const struct stat *file)
{
    struct stat own;
    for (int fd = STDOUT_FILENO; fd <= STDERR_FILENO; fd++)
        if (fstat(fd, &own) == 0 && own.st_dev == file->st_dev && own.st_ino == file->st_ino)
            return true;
    return false;
}

/* Returns 0 or an errno. It looks first, since to open a FIFO would disturb its writer. */
static int open_segment(const char *path, struct segment *segment)
{
    struct stat status;
    if (stat(path, &status) < 0)
        return errno;
    if (!S_ISREG(status.st_mode) || is_own_output(&status))
        return ENOENT;
    int fd = open(path, O_RDONLY | O_NONBLOCK | O_NOCTTY | O_CLOEXEC);
    if (fd < 0)
        return errno;
    *segment = (struct segment){.fd = fd, .identity = file_identity(fd)};
    return 0;
}

static bool has_file(const struct reel *reel, uint64_t identity)
{
    VEC_EACH (segment, &reel->segments)
        if (segment->identity == identity)
            return true;
    return false;
}

static bool is_compressed(const char *name)
{
    static const char *const endings[] = {"gz", "xz", "zst", "bz2"};
    bool is = false;
    for (size_t i = 0; i < COUNT_OF(endings); i++) {
        char *path = xasprintf("%s.%s", name, endings[i]);
        is |= access(path, F_OK) == 0;
        free(path);
    }
    return is;
}

/*
 * Newest first. A rotation meanwhile moves files the way that this goes, so one may be met twice
 * or leave a name unused for a moment, but none is passed.
 */
static void open_files(struct reel *reel, const char *path)
{
    enum { MOST_UNUSED_NAMES = 3 };
    for (size_t number = 0, unused = 0; unused < MOST_UNUSED_NAMES && !reel->error; number++) {
        char *name = number ? xasprintf("%s.%zu", path, number) : xstrdup(path);
        struct segment segment = {.fd = -1};
        int error = open_segment(name, &segment);
        unused = error ? unused + 1 : 0;
        if (error == ENOENT || error == ENOTDIR)
            reel->has_compressed |= is_compressed(name);
        else if (error)
            reel->error = error;
        else if (has_file(reel, segment.identity))
            close(segment.fd);
        else
            VEC_PUSH(&reel->segments, segment);
        free(name);
    }
    reel->rotated = reel->segments.count ? reel->segments.count - 1 : 0;
}

static void append(struct reel *reel, struct segment segment)
{
    segment.start = reel->size;
    reel->size += segment.size;
    VEC_PUSH(&reel->segments, segment);
}

static void end_last_line(struct reel *reel)
{
    const struct segment *last = &reel->segments.items[reel->segments.count - 1];
    char byte = '\n';
    if (last->size && pread(last->fd, &byte, 1, (off_t)last->size - 1) == 1 && byte != '\n')
        append(reel, (struct segment){.fd = -1, .text = "\n", .size = 1});
}

static void measure(struct segment *file)
{
    struct stat status = {0};
    fstat(file->fd, &status);
    file->size = (uint64_t)status.st_size;
    file->changed_ms = status.st_mtim.tv_sec * 1000 + status.st_mtim.tv_nsec / 1000000;
}

void reel_open(struct reel *reel, const char *path, const struct edge *edge, bool stops_at_edge)
{
    open_files(reel, path);
    __typeof__(reel->segments) files = reel->segments;
    reel->segments = (__typeof__(files)){0};
    bool is_whole = false;
    reel->lacks_edge = edge->file;
    for (size_t i = files.count; i-- > 0;) {
        struct segment file = files.items[i];
        if (is_whole) {
            close(file.fd);
            continue;
        }
        measure(&file);
        if (file.identity == edge->file && file.size >= edge->offset) {
            reel->lacks_edge = false;
            is_whole = stops_at_edge || i || file.size <= edge->offset + edge->unwritten.length;
            reel->is_past_edge = !is_whole;
        }
        if (is_whole)
            file.size = edge->offset;
        append(reel, file);
        if (is_whole)
            append(reel, (struct segment){-1, edge->unwritten.data, .size = edge->unwritten.length,
                                          .changed_ms = INT64_MAX});
        else if (i)
            end_last_line(reel);
    }
    VEC_FREE(&files);
}

void reel_close(struct reel *reel)
{
    VEC_EACH (segment, &reel->segments)
        if (segment->fd >= 0)
            close(segment->fd);
    VEC_FREE(&reel->segments);
    buf_free(&reel->window);
}

/* ---- Reading ---- */

/* A file may have been truncated since it was opened. */
static void read_segment(struct reel *reel, const struct segment *segment, uint64_t offset,
                         char *into, size_t size)
{
    if (segment->fd < 0) {
        memcpy(into, segment->text + offset, size);
        return;
    }
    for (size_t done = 0; done < size;) {
        ssize_t count = pread(segment->fd, into + done, size - done, (off_t)(offset + done));
        if (count <= 0) {
            reel->error = count ? errno : ENODATA;
            reel->is_broken = true;
            memset(into + done, '\n', size - done);
            return;
        }
        done += (size_t)count;
    }
}

static void load(struct reel *reel, uint64_t from, uint64_t to)
{
    buf_clear(&reel->window);
    char *into = buf_reserve(&reel->window, (size_t)(to - from));
    buf_commit(&reel->window, (size_t)(to - from));
    reel->window_at = from;
    VEC_EACH (segment, &reel->segments) {
        uint64_t start = segment->start > from ? segment->start : from;
        uint64_t end = smaller(segment->start + segment->size, to);
        if (start < end)
            read_segment(reel, segment, start - segment->start, into + (start - from),
                         (size_t)(end - start));
    }
}

/* A stretch that the window has. */
static struct bytes view(const struct reel *reel, uint64_t from, uint64_t to)
{
    return (struct bytes){reel->window.data + (from - reel->window_at), (size_t)(to - from)};
}

struct bytes reel_lines(struct reel *reel, uint64_t from, uint64_t to)
{
    for (size_t size = reel->read_size;; size *= 2) {
        uint64_t end = smaller(reel->window_at + reel->window.length, to);
        if (reel->window_at <= from && from < end) {
            struct bytes text = view(reel, from, end);
            const char *last = memrchr(text.data, '\n', text.size);
            if (last && end < to)
                text.size = (size_t)(last - text.data) + 1;
            if (last || end == to || text.size >= LONGEST_LINE)
                return text;
        }
        load(reel, from, smaller(from + size, to));
    }
}

struct bytes reel_last_line(struct reel *reel, uint64_t from, uint64_t to)
{
    for (size_t size = reel->read_size;; size *= 2) {
        uint64_t start = reel->window_at > from ? reel->window_at : from;
        if (start < to && to <= reel->window_at + reel->window.length) {
            struct bytes text = view(reel, start, to);
            const char *before = memrchr(text.data, '\n', text.size - 1);
            if (before)
                return view(reel, start + (uint64_t)(before - text.data) + 1, to);
            if (start == from || text.size >= LONGEST_LINE)
                return text;
        }
        load(reel, to - smaller(size, to - from), to);
    }
}

bool reel_find(const struct reel *reel, uint64_t file, uint64_t offset, uint64_t *position)
{
    VEC_EACH (segment, &reel->segments) {
        if (segment->identity == file && offset <= segment->size) {
            *position = segment->start + offset;
            return true;
        }
    }
    return false;
}

uint64_t reel_start_since(const struct reel *reel, int64_t ms)
{
    enum { COARSE_CLOCK_MS = 2000 }; /* by which a file's time may lag */
    uint64_t start = 0;
    for (size_t i = 0; i < reel->segments.count; i++) {
        const struct segment *segment = &reel->segments.items[i];
        bool is_continued =
            i + 1 < reel->segments.count && segment[1].changed_ms == INT64_MAX && segment[1].size;
        if (is_continued || (segment->size && segment->changed_ms >= ms - COARSE_CLOCK_MS))
            break;
        start = segment->start + segment->size;
    }
    return start;
}
