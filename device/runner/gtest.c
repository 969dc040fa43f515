#include "gtest.h"

#include "check.h"
#include "console.h"
#include "flags.h"
#include "text.h"

#define PATH_BYTES 4096
/* Every module's last test. It is listed, filtered and sharded like the others, so that Tradefed can retry it. */
#define DELEGATION_TEST "Setup.delegation"

static const char *const MARKERS[] = {
    [SKIPPED] = "[  SKIPPED ]", [PASSED] = "[       OK ]", [NOT_PASSED] = "[  FAILED  ]"};

/* Goes through the tests that the flags choose. */
struct cursor {
  struct module rest;
  const struct flags *flags;
  uint32_t shard;
  struct test test;
  int suite_length;
  bool opens_suite, past_cases;
};

static bool next_test(struct cursor *cursor) {
  if (cursor->past_cases) return false;
  cursor->past_cases = !read_test(&cursor->rest, &cursor->test);
  if (cursor->past_cases) cursor->test = (struct test){.name = DELEGATION_TEST};
  return true;
}

static bool advance(struct cursor *cursor) {
  const struct flags *flags = cursor->flags;
  const char *previous = cursor->test.name;
  while (next_test(cursor)) {
    const char *name = cursor->test.name, *dot = strchr(name, '.');
    if (!dot || !passes_filter(flags, name)) continue;
    bool mine = cursor->shard == flags->shard;
    if (++cursor->shard == flags->shards) cursor->shard = 0;
    /* GoogleTest lists every shard's tests. */
    if (!mine && !flags->list) continue;
    int length = dot - name;
    cursor->opens_suite = !previous || length != cursor->suite_length || memcmp(previous, name, length);
    cursor->suite_length = length;
    return true;
  }
  return false;
}

static void list_tests(struct cursor cursor) {
  while (advance(&cursor)) {
    if (cursor.opens_suite) protocol_line("%.*s.", cursor.suite_length, cursor.test.name);
    protocol_line("  %s", cursor.test.name + cursor.suite_length + 1);
  }
}

static const char *plural(uint32_t count) { return count == 1 ? "" : "s"; }

static void begin_run(uint32_t tests, uint32_t suites) {
  protocol_line("[==========] Running %u test%s from %u test suite%s.", tests, plural(tests), suites, plural(suites));
}

static int end_run(const uint32_t *counts, uint32_t start) {
  uint32_t tests = counts[PASSED] + counts[SKIPPED] + counts[NOT_PASSED];
  protocol_line("[==========] %u test%s ran. (%u ms total)", tests, plural(tests), now_ms() - start);
  protocol_line("%u passed, %u skipped, %u failed.", counts[PASSED], counts[SKIPPED], counts[NOT_PASSED]);
  return counts[NOT_PASSED] > 0;
}

static uint32_t begin_test(const char *name) {
  protocol_line("[ RUN      ] %s", name);
  return now_ms();
}

static void end_test(const char *name, enum status status, uint32_t start) {
  protocol_line("%s %s (%u ms)", MARKERS[status], name, now_ms() - start);
}

/* Tradefed ignores the exit code, so whatever is wrong with the run as a whole has to be a test that fails. */
static int refuse(const char *name, const char *subject, const char *problem) {
  begin_run(1, 1);
  uint32_t start = begin_test(name);
  remark(subject, problem, NULL);
  end_test(name, NOT_PASSED, start);
  return end_run((uint32_t[]){[NOT_PASSED] = 1}, start);
}

static enum status check_targets(const struct module *module, const struct cursor *cursor, struct targets *targets) {
  const struct flags *flags = cursor->flags;
  bool all_run = flags->shards == 1 && !flags->wanted.count && !flags->unwanted.count;
  enum status status = SKIPPED;
  for (struct target *target = targets->each; target < targets->each + targets->count; target++) {
    enum status each =
        cursor->past_cases ? check_delegation(module, target, all_run) : check_test(module, &cursor->test, target);
    if (each > status) status = each;
  }
  if (cursor->past_cases && status == SKIPPED) return NOT_PASSED; /* No target ran anything. */
  if (status == NOT_PASSED && !cursor->past_cases) {
    remark("case: ", cursor->test.label, NULL);
    remark("repeat: ", cursor->test.command, NULL);
  }
  return status;
}

static int run_tests(const struct module *module, struct cursor first) {
  static struct targets targets;
  uint32_t tests = 0, suites = 0, counts[NOT_PASSED + 1] = {0}, start = now_ms();
  for (struct cursor cursor = first; advance(&cursor); tests++) suites += cursor.opens_suite;
  begin_run(tests, suites);
  const char *problem = tests ? choose_targets(module, &targets) : NULL;
  for (struct cursor cursor = first; advance(&cursor);) {
    uint32_t began = begin_test(cursor.test.name);
    if (problem) remark(problem, NULL);
    enum status status = problem ? NOT_PASSED : check_targets(module, &cursor, &targets);
    end_test(cursor.test.name, status, began);
    counts[status]++;
  }
  stop_worker();
  return end_run(counts, start);
}

static const char *beside(const char *program, const char *name) {
  static char path[2 * PATH_BYTES];
  if (!realpath(strchr(program, '/') ? program : "/proc/self/exe", path)) return name;
  strrchr(path, '/')[1] = 0;
  APPEND(path, "%s", name);
  return path;
}

int run_module(int argc, char **argv) {
  static struct flags flags;
  static struct module module;
  const char *problem = read_flags(argc, argv, &flags);
  if (problem) return refuse("Setup.flags", "", problem);
  struct reader index = map_file(beside(argv[0], "generated/index.bin"));
  if (!read_module(index, map_file(beside(argv[0], "generated/cases.bin")), &module))
    return refuse("Setup.data", beside(argv[0], "generated"),
                  ": index.bin or cases.bin is missing or damaged. Write them with nnapi-harness export, and push "
                  "the module's whole folder.");
  struct cursor first = {.rest = module, .flags = &flags};
  if (flags.list) {
    list_tests(first);
    return 0;
  }
  prepare_workers(&module, beside(argv[0], module.library));
  return run_tests(&module, first);
}
