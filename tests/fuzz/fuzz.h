/* What the fuzz targets share. Each is linked with libFuzzer, or with replay.c in its place. */
#ifndef FUZZ_FUZZ_H
#define FUZZ_FUZZ_H

#include <stdbool.h>
#include <stdint.h>
#include <stdlib.h>

#include "base/bytes.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

/* A property that every input must keep. */
#define REQUIRE(condition) ((condition) ? (void)0 : broken(__FILE__, __LINE__, #condition, ""))
#define REQUIRE_OF(condition, detail) \
    ((condition) ? (void)0 : broken(__FILE__, __LINE__, #condition, detail))

_Noreturn void broken(const char *file, int line, const char *condition, const char *detail);

/* Takes all up to the separator off the front of `rest`, and the separator too. */
struct bytes cut(struct bytes *rest, const char *separator);
/* Spells out \xNN, \n, \t and \\, so that seeds can be text. */
void unescape(struct buf *out, struct bytes text);
/* A copy, to be freed, with no slack after it in which a stray read could hide. */
char *exact_copy(struct bytes bytes);
/* UTF-8, with no control character but those in `allowed`. */
bool is_harmless(struct bytes text, const char *allowed);

#endif
