/* How many CPUs' worth of time a container may use. */
#ifndef SPEC_CPU_QUOTA_H
#define SPEC_CPU_QUOTA_H

#include <stdint.h>

/*
 * The tightest quota of this process's cgroup and those above it, rounded up; UINT64_MAX if there
 * is none. `root` goes before /proc and /sys.
 */
uint64_t cpu_quota(const char *root);

#endif
