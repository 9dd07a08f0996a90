/* Allocation that aborts on failure. Every queue is bounded, so there is nothing to shed. */
#ifndef BASE_ALLOC_H
#define BASE_ALLOC_H

#include <stdbool.h>
#include <stddef.h>

#define COUNT_OF(array) (sizeof(array) / sizeof((array)[0]))
#define CONTAINER_OF(pointer, type, member) \
    ((type *)(void *)((char *)(pointer)-offsetof(type, member)))
#define PRINTF_LIKE(format_at, args_at) __attribute__((format(printf, format_at, args_at)))
#define NEVER_NULL __attribute__((returns_nonnull))

NEVER_NULL void *xmalloc(size_t size);
NEVER_NULL void *xcalloc(size_t count, size_t size);
NEVER_NULL void *xreallocarray(void *old, size_t count, size_t size);
NEVER_NULL char *xstrdup(const char *text);
NEVER_NULL char *xstrndup(const char *text, size_t length);
/* Formats as buf_printf() does. */
NEVER_NULL char *xasprintf(const char *format, ...) PRINTF_LIKE(1, 2);

/* While this is on, large blocks that are freed keep their pages, which cost more than a copy. */
void keep_free_memory(bool is_on);
/* To the kernel, where free() does not do that by itself. */
void return_free_memory(void);

#endif
