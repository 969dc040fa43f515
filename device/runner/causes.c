#include "causes.h"

#include "console.h"

#define ANY_OUTCOME ((1 << OUTCOMES) - 1)

struct inquiry {
  const struct module *module;
  struct target *target;
  const struct finding *model;
  struct reader cuts;
  uint32_t count;       /* Of the cuts. */
  bool explained;       /* An occurrence fails as the model does. */
  bool flaky;           /* One failed only when it was tried again. */
  const char *excusing; /* The reason of a line that allows both a failing occurrence and the model. */
};

/* For each cut: it is an occurrence, and fails. */
static bool failing[MAX_NODES];

static bool refuse(const char *why) {
  remark("it holds a known cause, but ", why, NULL);
  return false;
}

static bool refuse_for(const struct inquiry *inquiry, const struct finding *alone) {
  remark("it holds a known cause, but no line accounts for this: ", inquiry->module->outcome_names[alone->outcome],
         ": ", alone->message, NULL);
  return false;
}

/* Until it fails. Returns how many attempts that took. */
static uint32_t try_cut(const struct inquiry *inquiry, const struct cut *cut, uint32_t most, struct finding *alone) {
  for (uint32_t attempts = 1;; attempts++) {
    judge_cut(inquiry->module, cut, inquiry->target, alone);
    if (attempts >= most || is_faulty(inquiry->module, alone)) return attempts;
  }
}

static bool end_alike(const struct report *one, const struct report *other) {
  if (one->ending != other->ending) return false;
  if (one->ending == FINISHED) return one->outputs == other->outputs;
  return !strcmp(one->phase, other->phase) && !strcmp(one->message, other->message);
}

static bool is_listed(struct inquiry *inquiry, struct reader lines, const struct finding *alone) {
  bool listed = false;
  for (struct line line; read_line(&lines, &line);) {
    if (!line_allows(&line, alone)) continue;
    listed = true;
    if (line_allows(&line, inquiry->model)) inquiry->excusing = line.reason;
  }
  return listed;
}

static bool check_occurrences(struct inquiry *inquiry, struct reader occurrences) {
  struct reader cuts = inquiry->cuts;
  for (struct cut cut; inquiry->count < MAX_NODES && read_cut(&cuts, &cut); inquiry->count++) {
    struct reader lines = read_blob(&occurrences);
    struct finding alone;
    uint32_t attempts = lines.size ? try_cut(inquiry, &cut, inquiry->module->flake_attempts, &alone) : 0;
    failing[inquiry->count] = attempts && is_faulty(inquiry->module, &alone);
    if (!failing[inquiry->count]) continue;
    if (!is_listed(inquiry, lines, &alone)) return refuse_for(inquiry, &alone);
    inquiry->flaky |= attempts > 1;
    inquiry->explained |= end_alike(&alone.report, &inquiry->model->report);
  }
  return inquiry->explained || refuse("that does not fail alone as the model does");
}

static bool check_rest(const struct inquiry *inquiry, const uint8_t *harmless) {
  struct reader cuts = inquiry->cuts;
  struct cut cut;
  for (uint32_t index = 0; index < inquiry->count && read_cut(&cuts, &cut); index++) {
    uint8_t outcomes = harmless[index * OUTCOMES + inquiry->model->outcome];
    if (outcomes == ANY_OUTCOME) continue;
    struct finding alone;
    try_cut(inquiry, &cut, inquiry->flaky ? inquiry->module->flake_attempts : 1, &alone);
    if (!(outcomes >> alone.outcome & 1)) return refuse_for(inquiry, &alone);
  }
  return true;
}

/* The rest of the model, given which occurrences fail. */
static const uint8_t *find_rest(struct reader rests, uint32_t count) {
  while (rests.size) {
    struct reader known = read_blob(&rests), harmless = read_blob(&rests);
    if (known.size == count && harmless.size == count * OUTCOMES && !memcmp(known.data, failing, count))
      return harmless.data;
  }
  return NULL;
}

bool is_excused(const struct module *module, const struct payload *payload, const struct allowance *allowance,
                struct target *target, const struct finding *model) {
  struct inquiry inquiry = {.module = module, .target = target, .model = model, .cuts = payload->cuts};
  if (!allowance->occurrences.size || !is_faulty(module, model)) return false;
  if (!check_occurrences(&inquiry, allowance->occurrences)) return false;
  const uint8_t *harmless = find_rest(allowance->rests, inquiry.count);
  if (!harmless) return refuse("the module lacks the subgraphs to check the rest of it. Repeat it with run, or list it.");
  if (!check_rest(&inquiry, harmless)) return false;
  if (target->lost) return refuse("its driver has not come back");
  if (!inquiry.excusing) return refuse("the model's error, or its nodes on the CPU, are past that line's limits");
  remark("expected: a known cause, ", inquiry.excusing, NULL);
  return true;
}
