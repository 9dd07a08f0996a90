#include "base/suggest.h"

#include <string.h>
#include <strings.h>

#include "base/bounds.h"

enum { LONGEST_GUESS = 160 };

/* Insertions, deletions, replacements and swaps of neighbours, whatever the letter case. */
static size_t edit_distance(const char *a, size_t a_length, const char *b, size_t b_length)
{
    size_t rows[3][LONGEST_GUESS + 1] = {0};
    for (size_t j = 0; j <= b_length; j++)
        rows[0][j] = j;
    for (size_t i = 1; i <= a_length; i++) {
        size_t *row = rows[i % 3], *above = rows[(i + 2) % 3], *two_above = rows[(i + 1) % 3];
        row[0] = i;
        for (size_t j = 1; j <= b_length; j++) {
            row[j] = smaller(smaller(above[j], row[j - 1]) + 1,
                             above[j - 1] + (strncasecmp(&a[i - 1], &b[j - 1], 1) != 0));
            if (i > 1 && j > 1 && a[i - 1] == b[j - 2] && a[i - 2] == b[j - 1])
                row[j] = smaller(row[j], two_above[j - 2] + 1);
        }
    }
    return rows[a_length % 3][b_length];
}

void guess_offer(struct guess *guess, const char *candidate)
{
    size_t typed = strnlen(guess->typed, LONGEST_GUESS + 1), length = strlen(candidate);
    if (typed > LONGEST_GUESS || length > LONGEST_GUESS || !length)
        return;
    size_t allowed = smaller((typed + 2) / 3, 3);
    size_t distance = typed > length ? typed - length : length - typed;
    if (distance <= allowed)
        distance = edit_distance(guess->typed, typed, candidate, length);
    if (distance > allowed) {
        if (typed < 3 || strncasecmp(candidate, guess->typed, typed) != 0)
            return;
        distance = allowed + 1; /* an abbreviation */
    }
    if (!guess->best || distance < guess->distance) {
        guess->best = candidate;
        guess->distance = distance;
    }
}
