/* What a person would have read of a line that draws on its terminal. */
#ifndef BASE_SCREEN_H
#define BASE_SCREEN_H

#include <stdbool.h>

#include "base/buf.h"

/*
 * Appends the line as it stands once its returns, backspaces, moves and erasures are carried out.
 * Colour codes stay, as do bytes that mean nothing here, so it is not yet safe: see base/text.h.
 */
void screen_settle(struct buf *out, const char *bytes, size_t size);
/*
 * Appends what turns `shown` into `wanted` on the cursor's row. Both are safe for a terminal.
 * `may_erase` is whether the terminal takes escape codes.
 */
void screen_update(struct buf *out, const struct buf *shown, const struct buf *wanted,
                   bool may_erase);
/* Whether `wanted` only adds to `shown`. */
bool screen_extends(const struct buf *shown, const struct buf *wanted);

#endif
