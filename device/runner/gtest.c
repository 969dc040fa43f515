#include "gtest.h"

#include "check.h"
#include "console.h"
#include "flags.h"
#include "text.h"

#define PATH_BYTES 4096

static const char *const MARKERS[] = {
    [SKIPPED] = "[  SKIPPED ]", [PASSED] = "[       OK ]", [NOT_PASSED] = "[  FAILED  ]"};

/* Goes through the tests that the flags choose. */
struct cursor {
  struct module rest;
  const struct flags *flags;
  uint32_t shard;
  struct test test;
  int suite_length;
  bool opens_suite;
};

static bool advance(struct cursor *cursor) {
  const struct flags *flags = cursor->flags;
  const char *previous = cursor->test.name;
  while (read_test(&cursor->rest, &cursor->test)) {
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
static void fail_setup(const char *name, const char *subject, const char *problem) {
  uint32_t start = begin_test(name);
  remark(subject, problem, NULL);
  end_test(name, NOT_PASSED, start);
}

static int refuse(const char *name, const char *subject, const char *problem) {
  begin_run(1, 1);
  fail_setup(name, subject, problem);
  return end_run((uint32_t[]){[NOT_PASSED] = 1}, now_ms());
}

static enum status run_test(const struct module *module, const struct test *test, struct targets *targets,
                            const char *problem) {
  uint32_t start = begin_test(test->name);
  enum status status = problem ? NOT_PASSED : SKIPPED;
  if (problem) remark(problem, NULL);
  for (int index = 0; !problem && index < targets->count; index++) {
    enum status each = check_test(module, test, &targets->each[index]);
    targets->each[index].active |= each == NOT_PASSED;
    if (each > status) status = each;
  }
  if (!problem && status == NOT_PASSED) {
    remark("case: ", test->label, NULL);
    remark("repeat: ", test->command, NULL);
  }
  end_test(test->name, status, start);
  return status;
}

static int run_tests(const struct module *module, struct cursor first) {
  static struct targets targets;
  uint32_t tests = 0, suites = 0, counts[NOT_PASSED + 1] = {0}, start = now_ms();
  for (struct cursor cursor = first; advance(&cursor); tests++) suites += cursor.opens_suite;
  begin_run(tests, suites);
  const char *problem = tests ? choose_targets(module, &targets) : NULL;
  for (struct cursor cursor = first; advance(&cursor);) counts[run_test(module, &cursor.test, &targets, problem)]++;
  stop_worker();

  /* A filter or a shard may well hold nothing but listed cases. */
  const struct flags *flags = first.flags;
  bool whole = flags->shards == 1 && !flags->wanted.count && !flags->unwanted.count;
  for (int index = 0; whole && !problem && index < targets.count; index++) {
    if (targets.each[index].active) continue;
    fail_setup("Setup.delegation", targets.each[index].name, ": it ran nothing. No case was delegated to it.");
    counts[NOT_PASSED]++;
    break;
  }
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
