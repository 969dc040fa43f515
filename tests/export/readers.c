/* Drives what the host-less runner reads, under sanitizers.
 *   readers compare FILE        for each pair of bounds and an output in the file, prints what is wrong, then the error size
 *   readers fuzz INDEX CASES N  reads N damaged copies, and prints how many outputs it compared
 *   readers flags FILE N        reads N random flag files through FILE, and prints how many let a name pass */
#include "compare.h"
#include "crc.h"
#include "flags.h"
#include "module.h"

static volatile size_t sink;

static struct output read_output(struct reader *reader) {
  struct output output = {.type = read_text(reader)};
  struct reader shape = read_blob(reader);
  for (; output.rank < MAX_RANK && output.rank < (int)(shape.size / 4); output.rank++)
    output.shape[output.rank] = ((const int32_t *)shape.data)[output.rank];
  return output;
}

static void compare(struct reader file) {
  while (file.size) {
    struct reader bounds = read_blob(&file);
    struct output output = read_output(&file);
    struct deviation deviation;
    output.bytes = read_blob(&file);
    const double *sizes = (const double *)read_blob(&file).data;
    struct error_size earlier = {sizes[0], sizes[1], sizes[2]};
    if (within_bounds(&bounds, &output, earlier, &deviation))
      puts("right");
    else
      printf("%g %s\n", deviation.error, deviation.text);
    printf("%g %g %g\n", deviation.size.peak, deviation.size.rms, deviation.size.bias);
  }
}

/* Each output is of the type, shape and size that its bounds claim, and random. */
static long walk_trial(struct trial trial) {
  long compared = 0;
  while (trial.bounds.size)
    for (struct reader row = read_blob(&trial.bounds); row.size; compared++) {
      struct reader fields = row;
      struct output output = read_output(&fields);
      for (int skipped = 0; skipped < 3; skipped++) read_number(&fields);
      read_blob(&fields);
      size_t size = read_blob(&fields).size;
      uint8_t *bytes = malloc(size);
      for (size_t at = 0; at < size; at++) bytes[at] = rand() % 4 ? 0 : rand();
      output.bytes = (struct reader){.data = bytes, .size = size};
      sink += within_bounds(&row, &output, (struct error_size){0}, &(struct deviation){0});
      free(bytes);
    }
  for (struct subgraph graph; read_subgraph(&trial.graphs, &graph);)
    if (graph.first_node + graph.nodes > MAX_NODES) abort();
  return compared;
}

static size_t walk_allowance(struct allowance allowance) {
  size_t seen = strlen(allowance.own.reason) + (allowance.own.limits->most_error > 0);
  while (allowance.occurrences.size) {
    struct reader lines = read_blob(&allowance.occurrences);
    for (struct line line; read_line(&lines, &line);) seen += strlen(line.reason) + (line.limits->most_error > 0);
  }
  return seen;
}

static long walk(struct reader index, struct reader cases) {
  struct module module;
  long compared = 0;
  if (!read_module(index, cases, &module)) return 0;
  for (struct test test; read_test(&module, &test);) {
    struct allowance allowance;
    struct payload payload;
    sink += strlen(test.name) + strlen(test.label) + strlen(test.command) + strlen(test.problem);
    if (read_allowance(&test, rand() % 2, &allowance)) sink += walk_allowance(allowance);
    test.checksum = extend_crc(0, test.payload.data, test.payload.size);
    if (!read_payload(&test, &payload)) continue;
    compared += walk_trial(payload.whole);
    for (struct cut cut; read_cut(&payload.cuts, &cut);) compared += walk_trial(cut.trial);
  }
  return compared;
}

static struct reader damaged(struct reader intact, int wounds) {
  uint8_t *data = memcpy(malloc(intact.size), intact.data, intact.size);
  while (wounds--) {
    uint32_t *field = (uint32_t *)(data + rand() % (intact.size / 16) * 16);
    *field = rand() % 2 ? *field + rand() % 33 - 16 : rand() % 2 ? (uint32_t)rand() % 9 : (uint32_t)-(rand() % 33);
  }
  return (struct reader){.data = data, .size = intact.size};
}

/* The checksums are mended, or they would keep all damage from the readers. */
static void fuzz(struct reader intact_index, struct reader intact_cases, int rounds) {
  long compared = 0;
  while (rounds--) {
    struct reader index = damaged(intact_index, rand() % 2), cases = damaged(intact_cases, rand() % 16);
    *(uint32_t *)(index.data + index.size - 16) = extend_crc(0, index.data + 48, index.size - 80);
    compared += walk(index, cases);
    free((void *)index.data);
    free((void *)cases.data);
  }
  printf("%ld\n", compared);
}

static void fuzz_flags(const char *path, int rounds) {
  static const char *const WORDS[] = {
      "--gtest_filter=", "--gtest_list_tests=", "*", "?", ":", "-", "a", ".", "\n", " "};
  char flag[4096];
  long passed = 0;
  snprintf(flag, sizeof flag, "--gtest_flagfile=%s", path);
  while (rounds--) {
    FILE *file = fopen(path, "w");
    for (int count = rand() % 12, word = 0; count--; word = rand() % 10)
      rand() % 30 ? fputs(WORDS[word], file) : fputc(rand(), file);
    fclose(file);
    struct flags flags;
    if (!read_flags(2, (char *[]){"", flag}, &flags)) passed += passes_filter(&flags, "a.a");
  }
  printf("%ld\n", passed);
}

int main(int argc, char **argv) {
  if (argc == 3) compare(map_file(argv[2]));
  if (argc == 4) fuzz_flags(argv[2], atoi(argv[3]));
  if (argc == 5) fuzz(map_file(argv[2]), map_file(argv[3]), atoi(argv[4]));
}
