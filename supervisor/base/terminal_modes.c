#include "base/terminal_modes.h"

enum { ESCAPE = 0x1b, TOO_LARGE = 6000 };
enum state { IN_TEXT, AFTER_ESCAPE, AFTER_BRACKET, IN_NUMBERS };
enum { KEYPAD = 1 << 0, HIDDEN_CURSOR = 1 << 1, OTHER_SCREENS = 7 << 2 };

/*
 * DEC's private modes, each at its bit, so add only at the end: the keypad, the cursor, three ways
 * to the other screen, cursor keys, the mouse, focus reports and bracketed paste.
 */
static const uint16_t numbers[] = {66, 25, 47, 1047, 1049, 1, 1000, 1002, 1003, 1006, 1004, 2004};

static uint16_t bit_of(uint16_t number)
{
    for (size_t i = 0; i < COUNT_OF(numbers); i++)
        if (numbers[i] == number)
            return (uint16_t)(1 << i);
    return 0;
}

static void set(struct terminal_modes *modes, uint16_t bits, bool is_on)
{
    /* The cursor alone is usually on. */
    uint16_t unusual = is_on ? (uint16_t)~HIDDEN_CURSOR : HIDDEN_CURSOR;
    modes->changed = (uint16_t)((modes->changed & ~bits) | (bits & unusual));
}

static enum state take_in_numbers(struct terminal_modes *modes, char byte)
{
    if (byte >= '0' && byte <= '9') {
        if (modes->number < TOO_LARGE)
            modes->number = (uint16_t)(modes->number * 10 + byte - '0');
        return IN_NUMBERS;
    }
    modes->named |= bit_of(modes->number);
    modes->number = 0;
    if (byte == 'h' || byte == 'l')
        set(modes, modes->named, byte == 'h');
    return byte == ';' ? IN_NUMBERS : IN_TEXT;
}

static enum state take(struct terminal_modes *modes, char byte)
{
    switch ((enum state)modes->state) {
    case IN_TEXT:
        break;
    case AFTER_ESCAPE:
        if (byte == '=' || byte == '>')
            set(modes, KEYPAD, byte == '=');
        else if (byte == 'c')
            modes->changed = 0;
        return byte == '[' ? AFTER_BRACKET : IN_TEXT;
    case AFTER_BRACKET:
        modes->named = modes->number = 0;
        return byte == '?' ? IN_NUMBERS : IN_TEXT;
    case IN_NUMBERS:
        return take_in_numbers(modes, byte);
    }
    return IN_TEXT;
}

void terminal_modes_follow(struct terminal_modes *modes, struct bytes output)
{
    for (size_t i = 0; i < output.size; i++)
        modes->state =
            (uint8_t)(output.data[i] == ESCAPE ? AFTER_ESCAPE : take(modes, output.data[i]));
}

bool terminal_modes_on_other_screen(const struct terminal_modes *modes)
{
    return modes->changed & OTHER_SCREENS;
}

static void put_changes(const struct terminal_modes *modes, bool is_entering, struct buf *out)
{
    for (size_t i = 0; i < COUNT_OF(numbers); i++) {
        unsigned bit = modes->changed & (1U << i);
        if (bit == KEYPAD)
            buf_puts(out, is_entering ? "\x1b=" : "\x1b>");
        else if (bit)
            buf_printf(out, "\x1b[?%u%c", numbers[i],
                       is_entering == (bit == HIDDEN_CURSOR) ? 'l' : 'h');
    }
}

void terminal_modes_enter(const struct terminal_modes *modes, struct buf *out)
{
    put_changes(modes, true, out);
}

void terminal_modes_leave(const struct terminal_modes *modes, struct buf *out)
{
    put_changes(modes, false, out);
}
