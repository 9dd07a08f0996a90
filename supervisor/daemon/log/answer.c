#include "daemon/log/answer.h"

#include <sys/ioctl.h>
#include <unistd.h>

#include "base/text.h"
#include "daemon/log/lines.h"

enum { ESCAPE = 0x1b, LONGEST_ROW = 4096, MOST_ANSWER_BYTES = 256 };

static void tell_position(int terminal, struct bytes line, struct buf *answers)
{
    struct winsize size = {0};
    ioctl(terminal, TIOCGWINSZ, &size);
    struct buf shown = {0};
    if (line.size && line.size <= LONGEST_ROW)
        line_display(&shown, &(struct log_line){.text = line.data, .length = line.size}, false);
    size_t column = text_count_characters(shown.data, shown.length);
    buf_printf(answers, "\x1b[%d;%zuR", size.ws_row ? size.ws_row : 1,
               (size.ws_col ? column % size.ws_col : column) + 1);
    buf_free(&shown);
}

void answer_as_terminal(int terminal, struct bytes output, struct bytes line)
{
    struct buf answers = {0};
    const char *end = output.data + output.size;
    for (const char *at = output.data;
         answers.length < MOST_ANSWER_BYTES && (at = memchr(at, ESCAPE, (size_t)(end - at)));) {
        at++;
        struct bytes rest = {at, (size_t)(end - at)};
        if (bytes_start_with(rest, "[6n"))
            tell_position(terminal, line, &answers);
        else if (bytes_start_with(rest, "[c") || bytes_start_with(rest, "[0c"))
            buf_puts(&answers, "\x1b[?1;2c"); /* a VT100 */
    }
    /* A program whose input is full is waiting for no answer. */
    if (answers.length)
        (void)!write(terminal, answers.data, answers.length);
    buf_free(&answers);
}
