/* Debian's archives of libuv, inih and jansson were built for glibc, and call these names. */
#include <fcntl.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define KNOWN_AS(name, declaration) \
    declaration __asm__(name);      \
    declaration

#define UNUSED __attribute__((unused))

KNOWN_AS("__fprintf_chk", int print_file(FILE *file, UNUSED int level, const char *format, ...))
{
    va_list arguments;
    va_start(arguments, format);
    int length = vfprintf(file, format, arguments);
    va_end(arguments);
    return length;
}

KNOWN_AS("__vsnprintf_chk", int print_list(char *text, size_t size, UNUSED int level,
                                           UNUSED size_t room, const char *format, va_list list))
{
    return vsnprintf(text, size, format, list);
}

KNOWN_AS("__snprintf_chk", int print_some(char *text, size_t size, UNUSED int level,
                                          UNUSED size_t room, const char *format, ...))
{
    va_list arguments;
    va_start(arguments, format);
    int length = vsnprintf(text, size, format, arguments);
    va_end(arguments);
    return length;
}

KNOWN_AS("__sprintf_chk",
         int print_all(char *text, UNUSED int level, size_t room, const char *format, ...))
{
    va_list arguments;
    va_start(arguments, format);
    int length = vsnprintf(text, room, format, arguments);
    va_end(arguments);
    return length;
}

KNOWN_AS("__memcpy_chk", void *copy(void *to, const void *from, size_t size))
{
    return memcpy(to, from, size);
}

KNOWN_AS("__memmove_chk", void *move(void *to, const void *from, size_t size))
{
    return memmove(to, from, size);
}

KNOWN_AS("__strncpy_chk", char *copy_text(char *to, const char *from, size_t size))
{
    return strncpy(to, from, size);
}

KNOWN_AS("__realpath_chk", char *resolve(const char *path, char *resolved))
{
    return realpath(path, resolved);
}

KNOWN_AS("__open64_2", int open_existing(const char *path, int flags))
{
    return open(path, flags);
}

KNOWN_AS("__sysconf", long configured(int name))
{
    return sysconf(name);
}

KNOWN_AS("fcntl64", int control(int fd, int command, long argument))
{
    return fcntl(fd, command, argument);
}

KNOWN_AS("gnu_get_libc_version", const char *version(void))
{
    return "2.36";
}
