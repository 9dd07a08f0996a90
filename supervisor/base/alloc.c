#include "base/alloc.h"

#include <malloc.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static void *checked(void *memory)
{
    if (!memory) {
        fputs("coppice: out of memory\n", stderr);
        abort();
    }
    return memory;
}

void *xmalloc(size_t size)
{
    return checked(malloc(size ? size : 1));
}

void *xcalloc(size_t count, size_t size)
{
    return checked(calloc(count ? count : 1, size));
}

void *xreallocarray(void *old, size_t count, size_t size)
{
    return checked(reallocarray(old, count ? count : 1, size));
}

char *xstrdup(const char *text)
{
    return checked(strdup(text));
}

char *xstrndup(const char *text, size_t length)
{
    return checked(strndup(text, length));
}

void keep_free_memory(bool is_on)
{
#ifdef __GLIBC__
    enum { USUAL = 1 << 20, LARGEST_KEPT = 32 << 20, MOST_KEPT = 128 << 20 };
    mallopt(M_MMAP_THRESHOLD, is_on ? LARGEST_KEPT : USUAL);
    mallopt(M_TRIM_THRESHOLD, is_on ? MOST_KEPT : 2 * USUAL);
#else
    (void)is_on;
#endif
}

void return_free_memory(void)
{
#ifdef __GLIBC__
    malloc_trim(0);
#endif
}
