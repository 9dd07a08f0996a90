/* "Did you mean...?" */
#ifndef BASE_SUGGEST_H
#define BASE_SUGGEST_H

#include <stddef.h>

/* Finds the word that a mistyped one most likely stands for. Start with only `typed` set. */
struct guess {
    const char *typed;
    const char *best; /* null while nothing is near */
    size_t distance;
};

void guess_offer(struct guess *guess, const char *candidate);

#endif
