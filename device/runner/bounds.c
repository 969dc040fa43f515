/* Nothing here divides integers or converts 64-bit ones: on 32-bit Arm that takes a library which is not linked. */
#include "bounds.h"

static bool has_valid_keys(const struct bounds *bounds) {
  if (!bounds->key_low.size) return true;
  if (!bounds->row_length || !bounds->choices || bounds->key_low.size != bounds->key_high.size) return false;
  uint64_t keys = 0, elements = 0;
  /* The check is inside the loop so that the compiler does not turn the loop into a division. */
  for (; elements < bounds->count; elements += bounds->row_length) {
    keys += bounds->choices;
    if (keys > bounds->key_low.size / sizeof(int32_t)) return false;
  }
  bool are_integers = bounds->kind == SIGNED || bounds->kind == UNSIGNED;
  return are_integers && elements == bounds->count;
}

bool read_bounds(struct reader *reader, struct bounds *bounds) {
  bounds->type = read_text(reader);
  bounds->shape = read_blob(reader);
  bounds->kind = read_number(reader);
  bounds->width = read_number(reader);
  bounds->count = read_number(reader);
  struct reader numbers = read_blob(reader);
  bounds->numbers = (const struct bound_numbers *)numbers.data;
  bounds->expected = read_blob(reader);
  bounds->low = read_blob(reader);
  bounds->high = read_blob(reader);
  bounds->slack = read_blob(reader);
  bounds->spread = read_blob(reader);
  bounds->flags = read_number(reader);
  bounds->row_length = read_number(reader);
  bounds->choices = read_number(reader);
  bounds->key_low = read_blob(reader);
  bounds->key_high = read_blob(reader);
  if (reader->broken || bounds->kind >= KINDS || numbers.size != sizeof *bounds->numbers) return false;
  if (bounds->kind == BYTES) return true;
  uint32_t width = bounds->width;
  uint64_t size = (uint64_t)bounds->count * width * (bounds->kind == COMPLEX ? 2 : 1);
  uint64_t floats = (uint64_t)bounds->count * sizeof(float);
  return (width == 8 || width == 4 || width == 2 || (width == 1 && bounds->kind < REAL)) &&
         bounds->expected.size == size && bounds->low.size == bounds->high.size &&
         (!bounds->low.size || bounds->low.size == size) &&
         (bounds->slack.size == sizeof(float) || bounds->slack.size == floats) &&
         (!bounds->spread.size || bounds->spread.size == floats) && has_valid_keys(bounds);
}

int64_t integer_at(const struct bounds *bounds, struct reader array, size_t at) {
  uint64_t bits = 0, sign = UINT64_C(1) << (8 * bounds->width - 1);
  memcpy(&bits, array.data + at * bounds->width, bounds->width);
  if (bounds->kind == BOOLEAN) return bits != 0;
  return bounds->kind == SIGNED ? (bits ^ sign) - sign : bits;
}

double real_at(const struct bounds *bounds, struct reader array, size_t at) {
  union { uint16_t half; uint32_t bits; float single; double wide; } number = {.wide = 0};
  memcpy(&number, array.data + at * bounds->width, bounds->width);
  if (bounds->width > 2) return bounds->width == 8 ? number.wide : number.single;
  uint32_t half = number.half, exponent = half >> 10 & 31, fraction = half & 1023;
  number.bits = (exponent == 31 ? 255 : exponent + 112) << 23 | fraction << 13;
  double magnitude = exponent ? number.single : fraction * 0x1p-24;
  return half >> 15 ? -magnitude : magnitude;
}

double slack_at(const struct bounds *bounds, size_t at) {
  return ((const float *)bounds->slack.data)[bounds->slack.size == sizeof(float) ? 0 : at];
}

/* Equal infinities do not differ, and neither do two NaNs. */
static double real_difference(double first, double second) {
  return first == second || (first != first && second != second) ? 0 : first - second;
}

double difference_at(const struct bounds *bounds, struct reader first, struct reader second, size_t at) {
  if (bounds->kind == REAL) return real_difference(real_at(bounds, first, at), real_at(bounds, second, at));
  if (bounds->kind == COMPLEX) {
    double x = real_difference(real_at(bounds, first, 2 * at), real_at(bounds, second, 2 * at));
    double y = real_difference(real_at(bounds, first, 2 * at + 1), real_at(bounds, second, 2 * at + 1));
    return __builtin_sqrt(x * x + y * y);
  }
  int64_t left = integer_at(bounds, first, at), right = integer_at(bounds, second, at);
  bool is_less = bounds->kind == SIGNED ? left < right : (uint64_t)left < (uint64_t)right;
  uint64_t steps = is_less ? (uint64_t)right - left : (uint64_t)left - right;
  double size = (uint32_t)(steps >> 32) * 0x1p32 + (uint32_t)steps;
  return is_less ? -size : size;
}

double distance_at(const struct bounds *bounds, struct reader actual, size_t at, bool to_span) {
  double distance = __builtin_fabs(difference_at(bounds, actual, bounds->expected, at));
  if (distance && to_span && bounds->low.size) {
    double below = difference_at(bounds, bounds->low, actual, at);
    double above = difference_at(bounds, actual, bounds->high, at);
    distance = below <= 0 && above <= 0 ? 0 : below > 0 ? below : above;
  }
  return distance == distance ? distance : __builtin_inf();
}

bool may_swap(const struct bounds *bounds, struct reader actual, uint32_t row, size_t at) {
  uint64_t got = integer_at(bounds, actual, at), expected = integer_at(bounds, bounds->expected, at);
  const int32_t *low = (const int32_t *)bounds->key_low.data + (size_t)row * bounds->choices;
  const int32_t *high = (const int32_t *)bounds->key_high.data + (size_t)row * bounds->choices;
  return got < bounds->choices && expected < bounds->choices && low[got] <= high[expected] && high[got] >= low[expected];
}
