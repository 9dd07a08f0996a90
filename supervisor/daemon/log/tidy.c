#include "daemon/log/tidy.h"

enum { ESCAPE = 0x1b, MOST_EMPTY_LINES = 2 };

/* A return or an escape is held back until the next byte shows what it means. */
enum state { IN_TEXT, AFTER_RETURN, AFTER_ESCAPE, IN_COMMAND, AFTER_ESCAPE_IN_COMMAND };

/* True if the byte is part of an operating system command. One that is left open ends with its
 * line.
 */
static bool is_in_command(struct tidier *tidier, char byte)
{
    if (tidier->state == AFTER_ESCAPE && byte == ']') {
        tidier->state = IN_COMMAND;
        return true;
    }
    if (tidier->state == AFTER_ESCAPE_IN_COMMAND) {
        tidier->state = byte == '\\' ? IN_TEXT : AFTER_ESCAPE;
        return byte == '\\' || is_in_command(tidier, byte);
    }
    if (tidier->state != IN_COMMAND)
        return false;
    if (byte == ESCAPE)
        tidier->state = AFTER_ESCAPE_IN_COMMAND;
    else if (byte == '\a' || byte == '\n')
        tidier->state = IN_TEXT;
    return byte != '\n';
}

size_t tidy(struct tidier *tidier, const char *bytes, size_t size, char *out)
{
    size_t length = 0;
    for (const char *byte = bytes; byte < bytes + size; byte++) {
        if (is_in_command(tidier, *byte))
            continue;
        size_t before = length;
        bool is_code = tidier->is_in_code || tidier->state == AFTER_ESCAPE;
        tidier->is_in_code =
            tidier->is_in_code ? *byte >= ' ' && *byte < '@' : is_code && *byte == '[';
        if (tidier->state == AFTER_ESCAPE)
            out[length++] = ESCAPE;
        else if (tidier->state == AFTER_RETURN && *byte != '\r' && *byte != '\n')
            out[length++] = '\r';
        tidier->state = *byte == '\r' ? AFTER_RETURN : *byte == ESCAPE ? AFTER_ESCAPE : IN_TEXT;
        if (tidier->state == IN_TEXT && *byte != '\a' && *byte != '\n')
            out[length++] = *byte;
        tidier->is_mid_line |= length > before && !is_code;
        if (*byte == '\n' && (tidier->is_mid_line || tidier->empty_lines < MOST_EMPTY_LINES)) {
            tidier->empty_lines = tidier->is_mid_line ? 0 : tidier->empty_lines + 1;
            tidier->is_mid_line = false;
            out[length++] = '\n';
        }
    }
    return length;
}
