#pragma once

#include "libc.h"

#define MILLISECOND INT64_C(1000000)

static inline int64_t now_ns(void) {
  struct timespec now;
  clock_gettime(CLOCK_MONOTONIC, &now);
  return now.tv_sec * (1000 * MILLISECOND) + now.tv_nsec;
}
