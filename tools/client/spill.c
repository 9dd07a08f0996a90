#include "client/spill.h"

#include <fcntl.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/alloc.h"

struct place {
    uint64_t number, offset;
    size_t size;
};

const char *temporary_directory(void)
{
    const char *chosen = getenv("TMPDIR");
    return chosen && *chosen ? chosen : "/tmp";
}

/* Not tmpfile(), which always uses /tmp, and that is often small. */
int temporary_open(void)
{
    char *path = xasprintf("%s/coppice-XXXXXX", temporary_directory());
    int fd = mkostemp(path, O_CLOEXEC);
    if (fd >= 0)
        unlink(path);
    free(path);
    return fd;
}

bool spill_put(struct spill *spill, uint64_t number, struct bytes line)
{
    if (!spill->has_file)
        spill->has_file = (spill->fd = temporary_open()) >= 0;
    if (!spill->has_file ||
        pwrite(spill->fd, line.data, line.size, (off_t)spill->end) != (ssize_t)line.size)
        return false;
    struct place *place = xmalloc(sizeof *place);
    *place = (struct place){number, spill->end, line.size};
    table_put(&spill->places, &place->number, sizeof number, place);
    spill->end += line.size;
    return true;
}

bool spill_has(const struct spill *spill, uint64_t number)
{
    return spill->places.count > 0 && table_get(&spill->places, &number, sizeof number);
}

bool spill_take(struct spill *spill, uint64_t number, struct bytes *line)
{
    struct place *place = table_remove(&spill->places, &number, sizeof number);
    char *data = buf_reserve(&spill->line, place->size);
    bool is_whole =
        pread(spill->fd, data, place->size, (off_t)place->offset) == (ssize_t)place->size;
    *line = (struct bytes){data, is_whole ? place->size : 0};
    free(place);
    if (spill->places.count == 0)
        spill->end = 0;
    return is_whole;
}

void spill_free(struct spill *spill)
{
    size_t cursor = 0;
    for (struct place *place; (place = table_next(&spill->places, &cursor));)
        free(place);
    table_free(&spill->places);
    buf_free(&spill->line);
    if (spill->has_file)
        close(spill->fd);
}
