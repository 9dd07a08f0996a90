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

struct marks {
    int fd;
    VEC(struct mark) slots;
    bool are_known; /* `slots` has every mark since the file was last wiped */
    bool is_void;   /* the file has been emptied, since it would lack some */
    size_t changed_from, changed_to;
};

/* Reads what the file holds, to go on with it. False comes with errno set. */
bool marks_open(struct marks *marks, const char *path);
/* Wipes them, once what they said is committed. */
void marks_wipe(struct marks *marks);
/* Tries to write a void file anew, as the disk may have room again. */
void marks_mend(struct marks *marks);

void marks_set(struct marks *marks, size_t slot, struct mark mark);
void marks_write(struct marks *marks);
void marks_close(struct marks *marks);

#endif
