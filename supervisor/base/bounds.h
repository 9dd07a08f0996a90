/* The smaller and the larger of two sizes, counts or times. */
#ifndef BASE_BOUNDS_H
#define BASE_BOUNDS_H

#include <stdint.h>

static inline uint64_t smaller(uint64_t one, uint64_t other)
{
    return one < other ? one : other;
}

static inline uint64_t larger(uint64_t one, uint64_t other)
{
    return one > other ? one : other;
}

#endif
