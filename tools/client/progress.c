#include "client/progress.h"

#include <inttypes.h>
#include <stdio.h>
#include <sys/ioctl.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/buf.h"
#include "base/clock.h"
#include "base/duration.h"

enum { BAR_WIDTH = 20 };

void progress_begin(struct progress *progress)
{
    *progress = (struct progress){.began_ms = monotonic_ms(),
                                  .is_enabled = isatty(STDERR_FILENO) && !isatty(STDIN_FILENO)};
    struct stat input;
    off_t offset = lseek(STDIN_FILENO, 0, SEEK_CUR);
    if (offset >= 0 && fstat(STDIN_FILENO, &input) == 0 && input.st_size > offset)
        progress->total_bytes = (uint64_t)(input.st_size - offset);
}

static void draw(struct progress *progress, uint64_t now)
{
    struct buf line = {0};
    double elapsed = now > progress->began_ms ? (double)(now - progress->began_ms) : 1;
    double part = 0;
    if (progress->total_bytes > 0) {
        part = (double)progress->done_bytes / (double)progress->total_bytes;
        part = part < 1 ? part : 1;
        buf_putc(&line, '[');
        for (int i = 0; i < BAR_WIDTH; i++)
            buf_putc(&line, i < (int)(part * BAR_WIDTH) ? '#' : '.');
        buf_printf(&line, "] %3d%%  ", (int)(part * 100));
    }
    double rate = (double)progress->done * 1000 / elapsed;
    buf_printf(&line, "%" PRIu64 " done, %" PRIu64 " failed, %.*f/s", progress->done,
               progress->failed, rate < 10, rate);
    if (part > 0 && part < 1)
        buf_printf(&line, ", %s left", duration_rough((uint64_t)(elapsed / part - elapsed)).text);

    /* A line that wrapped could not be erased. */
    struct winsize size = {0};
    ioctl(STDERR_FILENO, TIOCGWINSZ, &size);
    fprintf(stderr, "\r%.*s\033[K", size.ws_col > 0 ? size.ws_col - 1 : -1, buf_text(&line));
    buf_free(&line);
    progress->drawn_ms = now;
    progress->is_drawn = true;
}

void progress_update(struct progress *progress)
{
    if (!progress->is_enabled)
        return;
    uint64_t now = monotonic_ms();
    if (!progress->is_drawn || now - progress->drawn_ms >= PROGRESS_INTERVAL_MS)
        draw(progress, now);
}

void progress_erase(struct progress *progress)
{
    if (progress->is_drawn)
        fputs("\r\033[K", stderr);
    progress->is_drawn = false;
}

void progress_end(struct progress *progress)
{
    if (!progress->is_enabled)
        return;
    draw(progress, monotonic_ms());
    fputc('\n', stderr);
    progress->is_drawn = false;
}
