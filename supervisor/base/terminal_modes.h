/* The modes in which a program has left its terminal, such as its other screen and the mouse. */
#ifndef BASE_TERMINAL_MODES_H
#define BASE_TERMINAL_MODES_H

#include <stdbool.h>
#include <stdint.h>

#include "base/bytes.h"

/* A zeroed one is a terminal as usual. */
struct terminal_modes {
    uint16_t changed; /* a bit for each mode that is not as usual; the keeper stores these */
    uint16_t named, number;
    uint8_t state; /* these three are of a sequence that is not yet whole */
};

void terminal_modes_follow(struct terminal_modes *modes, struct bytes output);
bool terminal_modes_on_other_screen(const struct terminal_modes *modes);
/* Appends what takes a usual terminal into these modes. */
void terminal_modes_enter(const struct terminal_modes *modes, struct buf *out);
/* Appends what takes it back. */
void terminal_modes_leave(const struct terminal_modes *modes, struct buf *out);

#endif
