#include "base/screen.h"

#include <stdint.h>
#include <string.h>

#include "base/vec.h"

enum {
    ESCAPE = 0x1b,
    FARTHEST_JUMP = 512, /* a move to the right stops at this column */
    LONGEST_COLOURS = 64,
};

/* A run of colour codes, in the row's `codes`. */
struct colours {
    uint32_t start, size;
};

struct cell {
    char bytes[4];
    uint8_t size; /* 0: blank */
    struct colours colours;
};

struct row {
    VEC(struct cell) cells;
    size_t column;
    size_t blank_until; /* the cells before it are known to be blank */
    bool is_left;       /* what is written next is on another row or screen, and replaces it */
    struct buf codes;
    struct colours colours;
};

/* The length of the escape sequence at `bytes`, or 0 if there is no whole one. */
static size_t sequence_size(const char *bytes, size_t size)
{
    if (size < 2 || bytes[0] != ESCAPE)
        return 0;
    if (strchr("]\\PX^_", bytes[1])) /* these carry text, such as a title, which stays to be seen */
        return 0;
    char last_middle = bytes[1] == '[' ? '?' : '/';
    size_t at = bytes[1] == '[' ? 2 : 1;
    while (at < size && bytes[at] >= ' ' && bytes[at] <= last_middle)
        at++;
    return at < size && bytes[at] > last_middle && bytes[at] <= '~' ? at + 1 : 0;
}

static bool is_colour(const char *sequence, size_t size)
{
    return size > 2 && sequence[1] == '[' && sequence[size - 1] == 'm' &&
           (size == 3 || (sequence[2] >= '0' && sequence[2] <= ';'));
}

static void add_colour(struct row *row, const char *code, size_t size)
{
    bool is_reset = size == 3 || (size == 4 && code[2] == '0');
    if (is_reset || row->colours.size + size > LONGEST_COLOURS)
        row->colours = (struct colours){.start = (uint32_t)row->codes.length};
    if (is_reset || size > LONGEST_COLOURS)
        return;
    buf_append(&row->codes, code, size);
    row->colours.size += (uint32_t)size;
}

static void erase(struct row *row, size_t how)
{
    size_t end = row->column < row->cells.count ? row->column : row->cells.count;
    if (how != 1)
        row->cells.count = how ? 0 : end;
    if (how == 2 && row->column > FARTHEST_JUMP)
        row->column = FARTHEST_JUMP;
    for (; how == 1 && row->blank_until <= end && row->blank_until < row->cells.count;
         row->blank_until++)
        row->cells.items[row->blank_until] = (struct cell){0};
}

static void leave(struct row *row)
{
    row->is_left = true;
    row->column = 0;
}

static void jump(struct row *row, size_t column)
{
    size_t farthest = row->column > FARTHEST_JUMP ? row->column : FARTHEST_JUMP;
    row->column = column < farthest ? column : farthest;
}

static void obey(struct row *row, const char *sequence, size_t size)
{
    char verb = sequence[size - 1];
    if (sequence[1] == 'c')
        leave(row);
    if (sequence[1] != '[')
        return;
    size_t number = 0;
    for (const char *digit = sequence + 2; *digit >= '0' && *digit <= '9'; digit++)
        number = number < UINT16_MAX ? number * 10 + (size_t)(*digit - '0') : number;
    size_t steps = number ? number : 1;
    if (is_colour(sequence, size))
        add_colour(row, sequence, size);
    else if (strchr("ABEFHf", verb))
        leave(row);
    else if ((verb == 'K' || (verb == 'J' && !number)) && !row->is_left)
        erase(row, number);
    else if (verb == 'G')
        jump(row, steps - 1);
    else if (verb == 'C')
        jump(row, row->column + steps);
    else if (verb == 'D')
        row->column -= steps < row->column ? steps : row->column;
}

/* Returns how many bytes the character has. */
static size_t write_character(struct row *row, const char *bytes, size_t size)
{
    struct cell cell = {.colours = row->colours};
    do
        cell.bytes[cell.size] = bytes[cell.size];
    while (++cell.size < size && cell.size < sizeof cell.bytes &&
           (bytes[cell.size] & 0xc0) == 0x80);
    if (row->is_left)
        row->cells.count = 0;
    row->is_left = false;
    while (row->cells.count <= row->column)
        VEC_PUSH(&row->cells, (struct cell){0});
    if (row->blank_until > row->column)
        row->blank_until = row->column;
    row->cells.items[row->column++] = cell;
    return cell.size;
}

static void put_row(struct buf *out, const struct row *row)
{
    struct colours now = {0};
    VEC_EACH (cell, &row->cells) {
        struct colours next = cell->colours;
        if (now.size && (next.start != now.start || next.size < now.size)) {
            buf_puts(out, "\x1b[0m");
            now.size = 0;
        }
        if (next.size > now.size)
            buf_append(out, row->codes.data + next.start + now.size, next.size - now.size);
        now = next;
        buf_append(out, cell->size ? cell->bytes : " ", cell->size ? cell->size : 1);
    }
    if (now.size)
        buf_puts(out, "\x1b[0m");
}

static bool draws(const char *bytes, size_t size)
{
    for (size_t at = 0; at < size; at++) {
        if ((unsigned char)bytes[at] > ESCAPE)
            continue;
        size_t sequence = sequence_size(bytes + at, size - at);
        if (sequence ? !is_colour(bytes + at, sequence) : bytes[at] == '\r' || bytes[at] == '\b')
            return true;
    }
    return false;
}

void screen_settle(struct buf *out, const char *bytes, size_t size)
{
    if (!draws(bytes, size)) {
        buf_append(out, bytes, size);
        return;
    }
    struct row row = {0};
    for (size_t at = 0, step; at < size; at += step ? step : 1) {
        if ((step = sequence_size(bytes + at, size - at)))
            obey(&row, bytes + at, step);
        else if (bytes[at] == '\r')
            row.column = 0;
        else if (bytes[at] == '\b')
            row.column -= row.column > 0;
        else
            step = write_character(&row, bytes + at, size - at);
    }
    put_row(out, &row);
    VEC_FREE(&row.cells);
    buf_free(&row.codes);
}

bool screen_extends(const struct buf *shown, const struct buf *wanted)
{
    return !shown->length ||
           (wanted->length >= shown->length && !memcmp(wanted->data, shown->data, shown->length));
}

void screen_update(struct buf *out, const struct buf *shown, const struct buf *wanted,
                   bool may_erase)
{
    size_t kept = screen_extends(shown, wanted) ? shown->length : 0;
    if (kept < shown->length)
        buf_puts(out, may_erase ? "\r\x1b[K" : "\n");
    if (kept < wanted->length)
        buf_append(out, wanted->data + kept, wanted->length - kept);
}
