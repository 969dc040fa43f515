#include "target.h"

#include "console.h"
#include "text.h"

#define AUTO "auto"
#define REFERENCE "nnapi-reference"
/* Android's init waits 5 s between the restarts of a service. */
#define SERVICE_MS 30000
/* An accelerator that has declined every probe for this long is taken to be alive. */
#define DECLINING_MS 6000
#define PAUSE_MS 100

static bool offers(const struct accelerator_names *offered, const char *name) {
  bool automatic = !strcmp(name, AUTO);
  for (uint32_t index = 0; index < offered->count; index++)
    if (automatic ? strcmp(offered->names[index], REFERENCE) != 0 : !strcmp(offered->names[index], name)) return true;
  /* Before API 29 none can be listed. */
  return automatic && !offered->count;
}

static void add_target(struct targets *targets, const char *name, int allowance) {
  for (int index = 0; index < targets->count; index++)
    if (!strcmp(targets->each[index].name, name)) return;
  if (targets->count == MAX_ACCELERATORS) return;
  struct target *target = &targets->each[targets->count++];
  *target = (struct target){.allowance = allowance};
  APPEND(target->name, "%s", name);
}

const char *choose_targets(const struct module *module, struct targets *targets) {
  static char missing[1024];
  struct accelerator_names offered;
  const char *problem = start_worker(&offered);
  if (problem) return problem;
  int named = 0;
  for (struct reader names = module->accelerators; names.size && !*missing; named++) {
    const char *name = read_text(&names);
    add_target(targets, name, named);
    if (offers(&offered, name)) continue;
    APPEND(missing, "The device has no accelerator %s%s.", strcmp(name, AUTO) ? "" : "but ",
           strcmp(name, AUTO) ? name : REFERENCE);
  }
  for (uint32_t index = 0; index < offered.count && !module->only_named; index++)
    if (strcmp(offered.names[index], REFERENCE)) add_target(targets, offered.names[index], named);
  if (!targets->count) APPEND(missing, "The device has no vendor's accelerator that can be named.");
  if (!*missing) return NULL;
  APPEND(missing, " Find out why, or export with one of these as --accelerator:");
  for (uint32_t index = 0; index < offered.count; index++) APPEND(missing, " %s", offered.names[index]);
  if (!offered.count) APPEND(missing, " " AUTO);
  return missing;
}

static bool reach(const struct target *target) {
  struct accelerator_names offered;
  return !start_worker(&offered) && offers(&offered, target->name);
}

static const char *name_for_nnapi(const struct target *target) {
  return strcmp(target->name, AUTO) ? target->name : "";
}

/* A dead driver declines or fails whatever it is given, which would be blamed on the next tests. The probes take
 * turns, starting with the one that last worked, as any of them may be what kills the driver. */
static bool await_driver(const struct module *module, const struct target *target) {
  static struct reader probes;
  bool all_declined = false; /* In this turn through the probes. */
  for (uint32_t start = now_ms(); now_ms() - start < SERVICE_MS; keep_alive(module->quiet_ms)) {
    if (!probes.size) {
      if (all_declined && now_ms() - start > DECLINING_MS) return reach(target);
      probes = module->probes.cases;
      all_declined = true;
    }
    struct reader rest = probes;
    struct trial probe = {0};
    struct report report = {.ending = CRASHED};
    stop_worker();
    if (read_case(&rest, &probe.test) && reach(target)) run_in_worker(&probe, name_for_nnapi(target), &report);
    if (report.ending == FINISHED && report.partitioned) return true;
    all_declined &= report.ending == FINISHED;
    probes = rest;
    poll(NULL, 0, PAUSE_MS);
  }
  return false;
}

bool run_trial(const struct module *module, struct target *target, const struct trial *trial, uint32_t nodes,
               struct report *report) {
  /* The low-memory killer's doing is not the trial's, unless it happens again. */
  for (int attempt = 0; attempt < 2; attempt++) {
    if (!target->lost && (target->suspect || !reach(target))) target->lost = !await_driver(module, target);
    if (target->lost) return false;
    memset(node_places(), UNPLACED, nodes);
    bool killed = run_in_worker(trial, name_for_nnapi(target), report);
    target->suspect = report->driver_suspect;
    if (!killed) break;
  }
  return true;
}
