/*
 * Which casts routees have been given, and which are done. A mark must be in the kernel before the
 * routee sees the cast, so it is one write to a small file that is never synced. That outlasts any
 * process but not the machine, so the file also says which boot it is from.
 */
#ifndef DAEMON_STORE_MARKS_H
#define DAEMON_STORE_MARKS_H

#include <stdbool.h>
#include <stdint.h>

#include "base/vec.h"

struct mark {
    int64_t cast; /* 0 in a slot that has had none */
    uint32_t attempts;
    uint32_t is_done;
};

typedef VEC(struct mark) mark_list;

struct marks {
    int fd;
    bool is_void; /* a write failed, so the file has been emptied */
    mark_list slots;
    size_t changed_from, changed_to;
};

/* False comes with errno set. */
bool marks_open(struct marks *marks, const char *path);
/* In place of marks_begin(): goes on with what the file holds. */
void marks_resume(struct marks *marks);
/* Wipes the file, once what it said is committed. */
bool marks_begin(struct marks *marks);

/* Every slot of the file. False if it cannot be trusted to be complete. */
bool marks_read(const struct marks *marks, mark_list *found);
void marks_set(struct marks *marks, size_t slot, struct mark mark);
void marks_write(struct marks *marks);
void marks_close(struct marks *marks);

#endif
