#include "compare.h"

#include "bounds.h"
#include "text.h"

#define UNBOUNDED 1e9
#define FILL_BYTE 0x7b
#define LEAST_FOR_AVERAGES 10

/* Some of an output's elements, and the worst of them. */
struct tally {
  uint32_t wrong, worst;
  double error;
};

/* What one pass over an output finds. */
struct totals {
  struct tally beyond_limit, beyond_slack, different;
  double excess_squares;             /* Beyond the slack, as a share of the spread. */
  double cts_sum, cts_squares;       /* Beyond the span, and for floats relative. */
  double peak, unit_sum, unit_squares; /* In units. */
};

static void count_error(struct tally *tally, uint32_t at, double error) {
  if (!(error < UNBOUNDED)) error = UNBOUNDED;
  if (!tally->wrong++ || error > tally->error) tally->worst = at, tally->error = error;
}

static bool is_finite(double value) { return value - value == 0; }

static void add_units(const struct bounds *bounds, struct reader actual, uint32_t at, bool wrong, struct totals *to) {
  double unit = slack_at(bounds, at) * bounds->numbers->unit_share;
  if (bounds->low.size) unit += difference_at(bounds, bounds->high, bounds->low, at) / 2;
  double units = difference_at(bounds, actual, bounds->expected, at) / unit;
  if (!bounds->numbers->unit_share || !is_finite(units)) units = wrong ? UNLIMITED : 0;
  to->peak = larger(to->peak, __builtin_fabs(units));
  to->unit_sum += units;
  to->unit_squares += units * units;
}

/* `distance` is from the nearest right answer. */
static void add_element(const struct bounds *bounds, struct reader actual, uint32_t at, double distance,
                        struct error_size earlier, struct totals *to) {
  double off = distance_at(bounds, actual, at, false);
  if (!off) return;
  double error = off / bounds->numbers->scale, slack = slack_at(bounds, at);
  double spread = bounds->spread.size ? ((const float *)bounds->spread.data)[at] : 0;
  count_error(&to->different, at, error);
  add_units(bounds, actual, at, distance > slack, to);
  if (distance > slack) count_error(&to->beyond_slack, at, error);
  double own_slack = slack * larger(earlier.peak * bounds->numbers->unit_share, 1);
  double excess = (distance - own_slack) / spread;
  if (excess > 0 && is_finite(spread)) to->excess_squares += excess * excess;
  if (distance > own_slack + ELEMENT_MARGIN * growth(earlier) * spread) count_error(&to->beyond_limit, at, error);
  if (bounds->numbers->most_mean && is_finite(slack)) {
    double magnitude = bounds->kind == REAL ? __builtin_fabs(real_at(bounds, bounds->expected, at)) : 1;
    double relative = distance / (is_finite(magnitude) ? larger(magnitude, 1) : 1);
    to->cts_sum += difference_at(bounds, actual, bounds->expected, at) < 0 ? -relative : relative;
    to->cts_squares += relative * relative;
  }
}

static bool has_repeats(const struct bounds *bounds, struct reader actual, uint32_t start) {
  uint8_t *seen = calloc(bounds->choices, 1);
  bool repeats = !seen;
  for (uint32_t at = start; !repeats && at < start + bounds->row_length; at++) {
    uint64_t index = integer_at(bounds, actual, at);
    repeats = index < bounds->choices && seen[index]++;
  }
  free(seen);
  return repeats;
}

static void add_indices(const struct bounds *bounds, struct reader actual, struct totals *to) {
  for (uint32_t start = 0, row = 0; start < bounds->count; start += bounds->row_length, row++) {
    bool repeats = has_repeats(bounds, actual, start);
    for (uint32_t at = start; at < start + bounds->row_length; at++) {
      bool right = !repeats && may_swap(bounds, actual, row, at);
      add_element(bounds, actual, at, right ? 0 : distance_at(bounds, actual, at, false), (struct error_size){0}, to);
    }
  }
}

static struct error_size size_of(const struct bounds *bounds, const struct totals *totals) {
  if (totals->peak >= (bounds->kind == REAL ? UNLIMITED : TOO_MANY_STEPS)) return ANY_SIZE;
  if (!bounds->numbers->unit_share) return (struct error_size){0};
  double rms = __builtin_sqrt(totals->unit_squares / bounds->count), chance = 1 / __builtin_sqrt(bounds->count);
  double bias = __builtin_fabs(totals->unit_sum / bounds->count) - 2 * rms * chance;
  return (struct error_size){totals->peak, bounds->kind == REAL ? rms : larger(rms, chance), larger(bias, 0)};
}

static bool is_filled_with(struct reader bytes, uint8_t byte) {
  return bytes.data[0] == byte && !memcmp(bytes.data, bytes.data + 1, bytes.size - 1);
}

static uint32_t unwritten_contents(const struct output *output) {
  return (is_filled_with(output->bytes, 0) ? NEVER_ZEROS : 0) |
         (is_filled_with(output->bytes, FILL_BYTE) ? NEVER_FILL : 0) | (output->repeats ? NEVER_STALE : 0);
}

/* Whether nearly every distinct value but the lowest and the highest is off by a step, in one direction. */
static bool is_steadily_off(const struct bounds *bounds, struct reader actual) {
  double counts[256] = {0}, sums[256] = {0}, count = 0, total = 0;
  int lowest = 255, highest = 0, present = 0, off = 0;
  for (uint32_t at = 0; at < bounds->count; at++) {
    int level = bounds->expected.data[at] ^ (bounds->kind == SIGNED ? 0x80 : 0);
    counts[level]++;
    sums[level] += difference_at(bounds, actual, bounds->expected, at);
    if (level < lowest) lowest = level;
    if (level > highest) highest = level;
  }
  for (int level = lowest + 1; level < highest; level++) count += counts[level], total += sums[level];
  int direction = total > 0 ? 1 : -1, least = total > 0 ? 8 : 16;
  for (int level = lowest + 1; level < highest; level++) {
    present += counts[level] > 0;
    off += counts[level] > 0 && 4 * direction * sums[level] >= 3 * counts[level];
  }
  return 2 * direction * total > count && present >= least && 10 * off >= 9 * present + least;
}

/* What is wrong with an output whose elements are each within their limits, or NULL. */
static const char *overall_problem(const struct bounds *bounds, struct reader actual, const struct totals *totals,
                                   struct error_size earlier) {
  const struct bound_numbers *numbers = bounds->numbers;
  double count = bounds->count;
  if (bounds->spread.size) {
    double limit = overall_limit(earlier, numbers->random, numbers->leaning);
    return totals->excess_squares / count > limit * limit ? "its overall error is beyond the limit" : NULL;
  }
  if (earlier.rms > UNMEASURED.rms) return NULL;
  if (bounds->flags & CHECK_STEADY && bounds->width == 1 && is_steadily_off(bounds, actual))
    return "it is steadily one step off";
  if (!numbers->most_mean || count < LEAST_FOR_AVERAGES) return NULL;
  if (__builtin_fabs(totals->cts_sum / count) > numbers->most_mean) return "its mean error is beyond CTS's limit";
  return totals->cts_squares / count > numbers->most_mean_square ? "its mean squared error is beyond CTS's limit" : NULL;
}

static void put_sizes(struct deviation *to, const char *before, const int32_t *sizes, size_t count) {
  APPEND(to->text, "%s [", before);
  for (size_t axis = 0; axis < count; axis++) APPEND(to->text, axis ? ", %d" : "%d", sizes[axis]);
  APPEND(to->text, "]");
}

static void put_value(struct deviation *to, const char *before, const struct bounds *bounds, struct reader array,
                      size_t at) {
  if (bounds->kind == COMPLEX)
    APPEND(to->text, "%s %.8g%+.8gj", before, real_at(bounds, array, 2 * at), real_at(bounds, array, 2 * at + 1));
  else if (bounds->kind == REAL)
    APPEND(to->text, "%s %.8g", before, real_at(bounds, array, at));
  else if (bounds->kind == SIGNED)
    APPEND(to->text, "%s %lld", before, (long long)integer_at(bounds, array, at));
  else
    APPEND(to->text, "%s %llu", before, (unsigned long long)integer_at(bounds, array, at));
}

static void describe(struct deviation *to, const struct bounds *bounds, const struct output *output,
                     struct tally tally) {
  int32_t index[MAX_RANK] = {0};
  for (uint32_t step = 0; step < tally.worst; step++)
    for (int axis = output->rank - 1; axis >= 0 && ++index[axis] == output->shape[axis]; axis--) index[axis] = 0;
  put_sizes(to, "at", index, output->rank);
  put_value(to, " expected", bounds, bounds->expected, tally.worst);
  put_value(to, ", got", bounds, output->bytes, tally.worst);
  APPEND(to->text, " (%u of %u wrong)", tally.wrong, bounds->count);
  to->error = tally.error;
}

static bool reject(struct deviation *deviation, const char *why) {
  APPEND(deviation->text, "%s", why);
  return false;
}

static bool compare_numbers(const struct bounds *bounds, const struct output *output, struct error_size earlier,
                            struct deviation *deviation) {
  struct reader actual = output->bytes;
  struct totals totals = {0};
  if (bounds->key_low.size)
    add_indices(bounds, actual, &totals);
  else
    for (uint32_t at = 0; at < bounds->count; at++)
      add_element(bounds, actual, at, distance_at(bounds, actual, at, true), earlier, &totals);
  deviation->size = size_of(bounds, &totals);
  if (!totals.different.wrong) return true;

  bool applies = is_finite(growth(earlier)) && !(bounds->flags & NEEDS_SMALL_ERRORS && growth(earlier) > 1);
  bool is_wrong = applies && totals.beyond_limit.wrong;
  uint32_t contents = unwritten_contents(output);
  if (!is_wrong) contents &= growth(earlier) > GROSS ? 0 : bounds->flags;
  if (contents) deviation->size = ANY_SIZE;
  const char *remark = contents ? "it looks as if it was never written" : NULL;
  if (!is_wrong && !remark && applies) remark = overall_problem(bounds, actual, &totals, earlier);
  if (!is_wrong && !remark) return true;
  bool has_excess = bounds->spread.size && totals.beyond_slack.wrong;
  describe(deviation, bounds, output,
           is_wrong ? totals.beyond_limit : has_excess ? totals.beyond_slack : totals.different);
  if (remark) APPEND(deviation->text, "; %s", remark);
  return false;
}

bool within_bounds(struct reader *all_bounds, const struct output *output, struct error_size earlier,
                   struct deviation *deviation) {
  struct bounds bounds;
  struct reader actual = output->bytes;
  *deviation = (struct deviation){.error = UNBOUNDED, .size = ANY_SIZE};
  if (!read_bounds(all_bounds, &bounds)) return reject(deviation, "the module has no bounds for it");
  if (strcmp(bounds.type, output->type) || bounds.shape.size != output->rank * sizeof(int32_t) ||
      memcmp(bounds.shape.data, output->shape, bounds.shape.size)) {
    APPEND(deviation->text, "expected ");
    put_sizes(deviation, bounds.type, (const int32_t *)bounds.shape.data, bounds.shape.size / sizeof(int32_t));
    APPEND(deviation->text, ", got ");
    put_sizes(deviation, output->type, output->shape, output->rank);
    return false;
  }
  if (bounds.count && actual.size != bounds.expected.size)
    return reject(deviation, "its buffer is not of the expected size");
  if (bounds.count && bounds.kind != BYTES) return compare_numbers(&bounds, output, earlier, deviation);
  if (bounds.count && memcmp(actual.data, bounds.expected.data, actual.size))
    return reject(deviation, "its strings differ");
  deviation->size = (struct error_size){0};
  return true;
}
