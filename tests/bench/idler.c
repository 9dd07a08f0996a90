/* The worker that every manager runs. First of all it appends its pid and the time to
 * $BENCH_STARTS. It writes $BENCH_LINES lines of 100 bytes to stdout, if that is set, and sleeps.
 */
#include <fcntl.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

enum { LINE_BYTES = 100, LINES_PER_WRITE = 640 };

static void write_or_exit(int fd, const void *bytes, size_t size)
{
    if (write(fd, bytes, size) != (ssize_t)size)
        exit(1);
}

static void flood(long lines)
{
    static char block[LINE_BYTES * LINES_PER_WRITE];
    memset(block, 'x', sizeof block);
    for (size_t end = LINE_BYTES; end <= sizeof block; end += LINE_BYTES)
        block[end - 1] = '\n';
    for (; lines > 0; lines -= LINES_PER_WRITE) {
        size_t count = lines < LINES_PER_WRITE ? (size_t)lines : LINES_PER_WRITE;
        write_or_exit(STDOUT_FILENO, block, count * LINE_BYTES);
    }
}

int main(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    const int64_t record[] = {getpid(), now.tv_sec * 1000000000LL + now.tv_nsec};
    const char *starts = getenv("BENCH_STARTS");
    const char *ready_fd = getenv("BENCH_READY_FD");
    const char *lines = getenv("BENCH_LINES");
    if (!starts)
        return 2;
    write_or_exit(open(starts, O_WRONLY | O_APPEND), record, sizeof record);
    if (ready_fd)
        write_or_exit((int)strtol(ready_fd, NULL, 10), "\n", 1);
    if (lines)
        flood(strtol(lines, NULL, 10));
    pause();
    return 0;
}
