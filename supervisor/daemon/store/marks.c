#include "daemon/store/marks.h"

#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>

#include "base/fd.h"

/* The heading is a multiple of a mark's size, so that no mark lies across two pages. */
enum { HEADING_SIZE = 64, FIRST_SIZE = 16 * 1024 };

#define VERSION "coppice marks 1 "

static bool make_heading(char heading[HEADING_SIZE])
{
    memset(heading, 0, HEADING_SIZE);
    char *end = stpcpy(heading, VERSION);
    int fd = open("/proc/sys/kernel/random/boot_id", O_RDONLY | O_CLOEXEC);
    bool knows_boot = fd >= 0 && read(fd, end, HEADING_SIZE - strlen(VERSION)) > 0;
    fd_close(&fd);
    return knows_boot;
}

static bool write_at(int fd, const void *bytes, size_t size, size_t offset)
{
    return pwrite(fd, bytes, size, (off_t)offset) == (ssize_t)size;
}

/* False if the file cannot be trusted to be complete. */
static bool load(struct marks *marks)
{
    char ours[HEADING_SIZE], theirs[HEADING_SIZE];
    if (!make_heading(ours) || pread(marks->fd, theirs, sizeof theirs, 0) != sizeof theirs ||
        memcmp(ours, theirs, sizeof ours) != 0)
        return false;
    struct mark some[256];
    ssize_t size;
    for (off_t at = HEADING_SIZE; (size = pread(marks->fd, some, sizeof some, at)) > 0; at += size)
        for (size_t i = 0; i < (size_t)size / sizeof *some; i++)
            VEC_PUSH(&marks->slots, some[i]);
    return size == 0;
}

static void void_unless(struct marks *marks, bool is_complete)
{
    marks->is_void = !is_complete;
    if (marks->is_void)
        (void)!ftruncate(marks->fd, 0);
}

bool marks_open(struct marks *marks, const char *path)
{
    *marks = (struct marks){
        .fd = open(path, O_RDWR | O_CREAT | O_NOFOLLOW | O_CLOEXEC, S_IRUSR | S_IWUSR)};
    if (marks->fd < 0)
        return false;
    marks->are_known = load(marks);
    void_unless(marks, marks->are_known);
    return true;
}

void marks_wipe(struct marks *marks)
{
    char *fresh = xcalloc(1, FIRST_SIZE);
    make_heading(fresh);
    VEC_FREE(&marks->slots);
    marks->are_known = true;
    void_unless(marks,
                write_at(marks->fd, fresh, FIRST_SIZE, 0) && ftruncate(marks->fd, FIRST_SIZE) == 0);
    free(fresh);
}

static bool write_slots(const struct marks *marks, size_t from, size_t to)
{
    return from == to ||
           write_at(marks->fd, marks->slots.items + from, (to - from) * sizeof(struct mark),
                    HEADING_SIZE + from * sizeof(struct mark));
}

void marks_mend(struct marks *marks)
{
    char heading[HEADING_SIZE];
    /* The heading goes last, since it vouches for the rest. */
    if (marks->is_void && marks->are_known && make_heading(heading))
        void_unless(marks, write_slots(marks, 0, marks->slots.count) &&
                               write_at(marks->fd, heading, sizeof heading, 0));
}

void marks_set(struct marks *marks, size_t slot, struct mark mark)
{
    while (marks->slots.count <= slot)
        VEC_PUSH(&marks->slots, (struct mark){0});
    marks->slots.items[slot] = mark;
    if (marks->changed_to == 0 || slot < marks->changed_from)
        marks->changed_from = slot;
    if (slot >= marks->changed_to)
        marks->changed_to = slot + 1;
}

void marks_write(struct marks *marks)
{
    size_t from = marks->changed_from, to = marks->changed_to;
    marks->changed_to = 0;
    if (to > 0 && !marks->is_void)
        void_unless(marks, write_slots(marks, from, to));
}

void marks_close(struct marks *marks)
{
    fd_close(&marks->fd);
    VEC_FREE(&marks->slots);
}
