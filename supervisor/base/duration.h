/* Durations as people read them. */
#ifndef BASE_DURATION_H
#define BASE_DURATION_H

#include <stdint.h>

struct duration_text {
    char text[24];
};

/* In its largest unit, rounded down: 250ms, 40s, 3h. */
struct duration_text duration_rough(uint64_t ms);
/* In the largest unit that loses nothing: 1500ms, 90s, 2m. */
struct duration_text duration_exact(uint64_t ms);

#endif
