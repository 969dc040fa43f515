/* Nothing here divides integers or converts 64-bit ones: on 32-bit Arm that takes a library which is not linked. */
#include "compare.h"

#include "text.h"

#define UNBOUNDED 1e9

enum kind { BYTES, BOOLEAN, SIGNED, UNSIGNED, REAL, COMPLEX, KINDS };

struct bounds {
  const char *type;
  struct reader shape;
  uint32_t kind, width, count; /* A complex element is two numbers of this width. */
  struct reader scale;
  struct reader expected, low, high; /* For complex numbers `high` is a radius. */
  struct reader nan_allowed;
  /* For indices: each row of `row_length` points into `choices` values, and equal values share a number in `ties`. */
  uint32_t row_length, choices;
  struct reader ties;
};

static bool read_bounds(struct reader *reader, struct bounds *bounds) {
  bounds->type = read_text(reader);
  bounds->shape = read_blob(reader);
  bounds->kind = read_number(reader);
  bounds->width = read_number(reader);
  bounds->count = read_number(reader);
  bounds->scale = read_blob(reader);
  bounds->expected = read_blob(reader);
  bounds->low = read_blob(reader);
  bounds->high = read_blob(reader);
  bounds->nan_allowed = read_blob(reader);
  bounds->row_length = read_number(reader);
  bounds->choices = read_number(reader);
  bounds->ties = read_blob(reader);
  if (reader->broken || bounds->kind >= KINDS || bounds->scale.size != sizeof(double)) return false;
  if (bounds->kind == BYTES) return true;
  uint32_t width = bounds->width;
  uint64_t size = (uint64_t)bounds->count * width * (bounds->kind == COMPLEX ? 2 : 1);
  return (width == 8 || width == 4 || width == 2 || (width == 1 && bounds->kind < REAL)) &&
         bounds->expected.size == size && bounds->low.size == bounds->high.size &&
         (!bounds->low.size || bounds->low.size == size) &&
         (!bounds->nan_allowed.size || bounds->nan_allowed.size == bounds->count);
}

static int64_t integer(const struct bounds *bounds, struct reader array, size_t at) {
  uint64_t bits = 0, sign = UINT64_C(1) << (8 * bounds->width - 1);
  memcpy(&bits, array.data + at * bounds->width, bounds->width);
  if (bounds->kind == BOOLEAN) return bits != 0;
  return bounds->kind == SIGNED ? (bits ^ sign) - sign : bits;
}

static bool is_less(const struct bounds *bounds, int64_t left, int64_t right) {
  return bounds->kind == SIGNED ? left < right : (uint64_t)left < (uint64_t)right;
}

static double real(const struct bounds *bounds, struct reader array, size_t at) {
  union { uint16_t half; uint32_t bits; float single; double wide; } number = {.wide = 0};
  memcpy(&number, array.data + at * bounds->width, bounds->width);
  if (bounds->width > 2) return bounds->width == 8 ? number.wide : number.single;
  uint32_t half = number.half, exponent = half >> 10 & 31, fraction = half & 1023;
  number.bits = (exponent == 31 ? 255 : exponent + 112) << 23 | fraction << 13;
  double magnitude = exponent ? number.single : fraction * 0x1p-24;
  return half >> 15 ? -magnitude : magnitude;
}

/* These three return how far off an element is, or -1 if it is right. */

static double integer_error(const struct bounds *bounds, struct reader actual, size_t at) {
  int64_t got = integer(bounds, actual, at), expected = integer(bounds, bounds->expected, at);
  int64_t low = bounds->low.size ? integer(bounds, bounds->low, at) : expected;
  int64_t high = bounds->low.size ? integer(bounds, bounds->high, at) : expected;
  if (!is_less(bounds, got, low) && !is_less(bounds, high, got)) return -1;
  uint64_t steps = is_less(bounds, got, expected) ? (uint64_t)expected - got : (uint64_t)got - expected;
  return steps ? (uint32_t)(steps >> 32) * 0x1p32 + (uint32_t)steps : 1;
}

static bool allows_nan(const struct bounds *bounds, size_t at) {
  return bounds->nan_allowed.size && bounds->nan_allowed.data[at];
}

static double real_error(const struct bounds *bounds, struct reader actual, size_t at) {
  double got = real(bounds, actual, at), expected = real(bounds, bounds->expected, at);
  bool right = got != got         ? allows_nan(bounds, at)
               : bounds->low.size ? got >= real(bounds, bounds->low, at) && got <= real(bounds, bounds->high, at)
                                  : got == expected;
  return right ? -1 : __builtin_fabs(got - expected);
}

static double complex_error(const struct bounds *bounds, struct reader actual, size_t at) {
  double x = real(bounds, actual, 2 * at), expected_x = real(bounds, bounds->expected, 2 * at);
  double y = real(bounds, actual, 2 * at + 1), expected_y = real(bounds, bounds->expected, 2 * at + 1);
  double dx = __builtin_fabs(x - expected_x), dy = __builtin_fabs(y - expected_y);
  double radius = bounds->high.size ? real(bounds, bounds->high, 2 * at) : 0;
  bool right = x != x || y != y    ? allows_nan(bounds, at)
               : bounds->high.size ? dx * dx + dy * dy <= radius * radius
                                   : x == expected_x && y == expected_y;
  return right ? -1 : dx + dy;
}

struct tally {
  uint32_t wrong, worst;
  double error;
};

static void count_error(struct tally *tally, uint32_t at, double error) {
  if (error < 0) return;
  if (!(error < UNBOUNDED)) error = UNBOUNDED;
  if (!tally->wrong++ || error > tally->error) tally->worst = at, tally->error = error;
}

static bool has_repeats(const struct bounds *bounds, struct reader actual, uint32_t start) {
  uint8_t *seen = calloc(bounds->choices, 1);
  bool repeats = !seen;
  for (uint32_t at = start; !repeats && at < start + bounds->row_length; at++) {
    uint64_t index = integer(bounds, actual, at);
    repeats = index < bounds->choices && seen[index]++;
  }
  free(seen);
  return repeats;
}

static bool tally_indices(const struct bounds *bounds, struct reader actual, struct tally *tally) {
  const int32_t *ties = (const int32_t *)bounds->ties.data;
  size_t left = bounds->ties.size / sizeof *ties;
  for (uint32_t start = 0; start < bounds->count; start += bounds->row_length) {
    if (!bounds->row_length || bounds->row_length > bounds->count - start) return false;
    if (!bounds->choices || bounds->choices > left) return false;
    bool repeats = has_repeats(bounds, actual, start);
    for (uint32_t at = start; at < start + bounds->row_length; at++) {
      uint64_t got = integer(bounds, actual, at), expected = integer(bounds, bounds->expected, at);
      if (repeats || got >= bounds->choices || expected >= bounds->choices || ties[got] != ties[expected])
        count_error(tally, at, integer_error(bounds, actual, at));
    }
    ties += bounds->choices, left -= bounds->choices;
  }
  return true;
}

static void tally_values(const struct bounds *bounds, struct reader actual, struct tally *tally) {
  double (*error)(const struct bounds *, struct reader, size_t) = bounds->kind == COMPLEX ? complex_error
                                                                  : bounds->kind == REAL  ? real_error
                                                                                          : integer_error;
  double scale = *(const double *)bounds->scale.data;
  for (uint32_t at = 0; at < bounds->count; at++) {
    double size = error(bounds, actual, at);
    count_error(tally, at, size < 0 ? size : __builtin_fabs(size / scale));
  }
}

static void put_sizes(struct deviation *to, const char *before, const int32_t *sizes, size_t count) {
  APPEND(to->text, "%s [", before);
  for (size_t axis = 0; axis < count; axis++) APPEND(to->text, axis ? ", %d" : "%d", sizes[axis]);
  APPEND(to->text, "]");
}

static void put_value(struct deviation *to, const char *before, const struct bounds *bounds, struct reader array,
                      size_t at) {
  if (bounds->kind == COMPLEX)
    APPEND(to->text, "%s %.8g%+.8gj", before, real(bounds, array, 2 * at), real(bounds, array, 2 * at + 1));
  else if (bounds->kind == REAL)
    APPEND(to->text, "%s %.8g", before, real(bounds, array, at));
  else if (bounds->kind == SIGNED)
    APPEND(to->text, "%s %lld", before, (long long)integer(bounds, array, at));
  else
    APPEND(to->text, "%s %llu", before, (unsigned long long)integer(bounds, array, at));
}

static void describe(struct deviation *to, const struct bounds *bounds, const struct output *output,
                     struct tally tally) {
  int32_t index[MAX_RANK] = {0};
  for (uint32_t step = 0; step < tally.worst; step++)
    for (int axis = output->rank - 1; axis >= 0 && ++index[axis] == output->shape[axis]; axis--) index[axis] = 0;
  put_sizes(to, "at", index, output->rank);
  put_value(to, " expected", bounds, bounds->expected, tally.worst);
  if (bounds->low.size && bounds->kind != COMPLEX) {
    put_value(to, " (from", bounds, bounds->low, tally.worst);
    put_value(to, " to", bounds, bounds->high, tally.worst);
    APPEND(to->text, ")");
  }
  put_value(to, ", got", bounds, output->bytes, tally.worst);
  APPEND(to->text, " (%u of %u wrong)", tally.wrong, bounds->count);
  to->error = tally.error;
}

static bool reject(struct deviation *deviation, const char *why) {
  APPEND(deviation->text, "%s", why);
  return false;
}

bool within_bounds(struct reader *all_bounds, const struct output *output, struct deviation *deviation) {
  struct bounds bounds;
  struct reader actual = output->bytes;
  *deviation = (struct deviation){.error = UNBOUNDED};
  if (!read_bounds(all_bounds, &bounds)) return reject(deviation, "the module has no bounds for it");
  if (strcmp(bounds.type, output->type) || bounds.shape.size != output->rank * sizeof(int32_t) ||
      memcmp(bounds.shape.data, output->shape, bounds.shape.size)) {
    APPEND(deviation->text, "expected ");
    put_sizes(deviation, bounds.type, (const int32_t *)bounds.shape.data, bounds.shape.size / sizeof(int32_t));
    APPEND(deviation->text, ", got ");
    put_sizes(deviation, output->type, output->shape, output->rank);
    return false;
  }
  if (!bounds.count) return true;
  if (actual.size != bounds.expected.size) return reject(deviation, "its buffer is not of the expected size");
  if (bounds.kind == BYTES)
    return !memcmp(actual.data, bounds.expected.data, actual.size) || reject(deviation, "its strings differ");

  struct tally tally = {0};
  if (!bounds.ties.size)
    tally_values(&bounds, actual, &tally);
  else if (!tally_indices(&bounds, actual, &tally))
    return reject(deviation, "the module has no bounds for it");
  if (tally.wrong) describe(deviation, &bounds, output, tally);
  return !tally.wrong;
}
