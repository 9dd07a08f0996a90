/* Base64, as RFC 4648 has it. Both append to `out`. */
#ifndef BASE_BASE64_H
#define BASE_BASE64_H

#include "base/bytes.h"

void base64_encode(struct buf *out, struct bytes bytes);
/* Passes over white space. False if the text is not base64. */
bool base64_decode(struct buf *out, struct bytes text);

#endif
