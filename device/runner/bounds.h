/* Reads the bounds that harness/export/bounds.py writes, and measures single elements against them. */
#pragma once

#include "batch.h"

enum kind { BYTES, BOOLEAN, SIGNED, UNSIGNED, REAL, COMPLEX, KINDS };
enum { NEVER_ZEROS = 1, NEVER_FILL = 2, NEVER_STALE = 4, CHECK_STEADY = 8, NEEDS_SMALL_ERRORS = 16 };

/* The fields of harness.judge.bounds.Bounds. An array that it lacks is empty. */
struct bounds {
  const char *type;
  struct reader shape;
  uint32_t kind, width, count; /* A complex element is two numbers of this width. */
  const struct bound_numbers {
    double scale, unit_share, most_mean, most_mean_square, random, leaning;
  } *numbers;
  struct reader expected, low, high;
  struct reader slack, spread; /* Floats. The slack may be one for all elements. */
  uint32_t flags;
  /* For indices: each row of `row_length` points into `choices` values, whose ranges are given as ranks. */
  uint32_t row_length, choices;
  struct reader key_low, key_high;
};

/* False if they are damaged. */
bool read_bounds(struct reader *reader, struct bounds *bounds);

int64_t integer_at(const struct bounds *bounds, struct reader array, size_t at);
double real_at(const struct bounds *bounds, struct reader array, size_t at);
double slack_at(const struct bounds *bounds, size_t at);

/* An element of one array less that of another. For complex numbers it is the magnitude of that. */
double difference_at(const struct bounds *bounds, struct reader first, struct reader second, size_t at);

/* How far an element is from the expected one, or with `to_span` from the nearest right answer. */
double distance_at(const struct bounds *bounds, struct reader actual, size_t at, bool to_span);

/* For indices: whether one points to a value that may swap with the expected one. */
bool may_swap(const struct bounds *bounds, struct reader actual, uint32_t row, size_t at);
