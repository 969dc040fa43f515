/* Feeds the batch reader damaged copies of a batch, and touches every byte that it hands out.
 * Usage: fuzz_batch BATCH ROUNDS. Prints how many cases it read from the intact file, then from the copies. */
#include "batch.h"

static volatile size_t sink;

static void touch(const void *data, size_t size) {
  for (size_t at = 0; at < size; at++) sink += ((const uint8_t *)data)[at];
}

static int walk(struct reader file) {
  struct batch batch;
  struct test_case test;
  int cases = 0;
  if (!read_batch(&file, &batch)) return 0;
  sink += strlen(batch.backend.delegate) + strlen(batch.backend.accelerator);
  for (; read_case(&batch.cases, &test); cases++) {
    touch(test.model.data, test.model.size);
    sink += strlen(test.cache_token) + strlen(test.signature);
    while (test.output_names.size) sink += strlen(read_text(&test.output_names));
    while (test.invocations.size) {
      struct reader invocation = read_blob(&test.invocations);
      for (struct input input; read_input(&invocation, &input);) {
        sink += strlen(input.name);
        for (int axis = 0; axis < input.rank; axis++) sink += input.shape[axis];
        touch(input.bytes.data, input.bytes.size);
      }
    }
  }
  return cases;
}

static void damage(uint8_t *data, size_t size) {
  uint32_t *field = (uint32_t *)(data + rand() % (size / 16) * 16);
  switch (rand() % 4) {
    case 0: *field += rand() % 65 - 32; break;
    case 1: *field = rand() % (size + 32); break;
    case 2: *field = -(rand() % 33); break;
    default: data[rand() % size] = rand();
  }
}

int main(int argc, char **argv) {
  if (argc != 3) return 2;
  struct reader intact = map_file(argv[1]);
  long cases = 0;
  for (int round = atoi(argv[2]); round; round--) {
    size_t size = rand() % 4 ? intact.size : rand() % intact.size;
    uint8_t *copy = memcpy(malloc(size), intact.data, size);
    for (int wounds = rand() % 6; size >= 16 && wounds; wounds--) damage(copy, size);
    cases += walk((struct reader){.data = copy, .size = size});
    free(copy);
  }
  printf("%d %ld\n", walk(intact), cases);
}
