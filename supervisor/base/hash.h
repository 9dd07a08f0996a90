/* Hashing and seeded random numbers, the same on every machine. Not for secrets. */
#ifndef BASE_HASH_H
#define BASE_HASH_H

#include <stddef.h>
#include <stdint.h>

/* SplitMix64's finaliser: every input bit reaches every output bit. */
static inline uint64_t hash_mix(uint64_t value)
{
    value = (value ^ (value >> 30)) * 0xbf58476d1ce4e5b9U;
    value = (value ^ (value >> 27)) * 0x94d049bb133111ebU;
    return value ^ (value >> 31);
}

#define HASH_START 0xcbf29ce484222325U

/* FNV-1a, for bytes that come in pieces. */
static inline uint64_t hash_add(uint64_t hash, const void *bytes, size_t size)
{
    for (size_t i = 0; i < size; i++)
        hash = (hash ^ ((const unsigned char *)bytes)[i]) * 0x100000001b3U;
    return hash;
}

static inline uint64_t hash_bytes(const void *bytes, size_t size)
{
    return hash_mix(hash_add(HASH_START, bytes, size));
}

/* The next number in [0, bound) of the sequence that `*state` was seeded for. */
static inline uint64_t random_below(uint64_t *state, uint64_t bound)
{
    *state += 0x9e3779b97f4a7c15U;
    return hash_mix(*state) % bound;
}

#endif
