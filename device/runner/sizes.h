/* The size of a device's errors in single nodes, from which the limits on several nodes are drawn.
 * harness/judge/error_size.py explains it, and holds the same numbers. */
#pragma once

#include "libc.h"

#define ELEMENT_MARGIN 4
#define GROSS 16
#define TOO_MANY_STEPS 64
#define UNLIMITED __builtin_inf()

struct error_size {
  double peak, rms, bias;
};

#define UNMEASURED ((struct error_size){.peak = 2, .rms = 0.75, .bias = 0.25})
#define ANY_SIZE ((struct error_size){UNLIMITED, UNLIMITED, UNLIMITED})

static inline double larger(double left, double right) { return left > right ? left : right; }

static inline struct error_size worst_of(struct error_size left, struct error_size right) {
  return (struct error_size){larger(left.peak, right.peak), larger(left.rms, right.rms), larger(left.bias, right.bias)};
}

static inline double growth(struct error_size size) {
  return larger(larger(0.5, size.peak / 2), larger(size.rms, 2 * size.bias));
}

static inline double overall_limit(struct error_size size, double random, double leaning) {
  return 2.5 * (larger(size.rms, 0.3) * random + size.bias * leaning);
}
