#include "batch.h"

#define ALIGNMENT 16
#define MAGIC 0x42484e4e /* "NNHB" */

static const struct reader BROKEN = {.data = (const uint8_t *)"", .broken = true};

uint32_t read_number(struct reader *reader) {
  if (reader->size < ALIGNMENT) {
    *reader = BROKEN;
    return 0;
  }
  uint32_t number = *(const uint32_t *)reader->data;
  reader->data += ALIGNMENT;
  reader->size -= ALIGNMENT;
  return number;
}

struct reader read_blob(struct reader *reader) {
  size_t size = read_number(reader);
  size_t padded = size - size % ALIGNMENT + ALIGNMENT;
  if (size >= reader->size || padded > reader->size || reader->data[size] != 0) return *reader = BROKEN;
  struct reader blob = {.data = reader->data, .size = size};
  reader->data += padded;
  reader->size -= padded;
  return blob;
}

const char *read_text(struct reader *reader) { return (const char *)read_blob(reader).data; }

struct reader map_file(const char *path) {
  int fd = open(path, O_RDONLY);
  if (fd < 0) return BROKEN;
  off_t size = lseek(fd, 0, SEEK_END);
  void *data = mmap(NULL, size, PROT_READ, MAP_PRIVATE, fd, 0);
  close(fd);
  return data == MAP_FAILED ? BROKEN : (struct reader){.data = data, .size = size};
}

bool read_batch(struct reader *file, struct batch *batch) {
  if (read_number(file) != MAGIC || read_number(file) != PROTOCOL_VERSION) return false;
  batch->backend.delegate = read_text(file);
  batch->backend.options = read_blob(file);
  batch->backend.accelerator = read_text(file);
  batch->backend.fp16 = read_number(file);
  batch->backend.max_partitions = read_number(file);
  batch->backend.preference = read_number(file);
  batch->backend.timeout_ms = read_number(file);
  batch->cases = read_blob(file);
  return !file->broken;
}

bool read_input(struct reader *invocation, struct input *input) {
  if (!invocation->size) return false;
  input->name = read_text(invocation);
  struct reader shape = read_blob(invocation);
  input->shape = (const int32_t *)shape.data;
  input->rank = shape.size / sizeof(int32_t);
  input->bytes = read_blob(invocation);
  return !invocation->broken;
}

static bool is_whole(struct test_case test) {
  while (test.output_names.size) read_text(&test.output_names);
  while (test.invocations.size) {
    struct reader invocation = read_blob(&test.invocations);
    struct input input;
    while (read_input(&invocation, &input)) continue;
    if (invocation.broken) return false;
  }
  return !test.output_names.broken;
}

bool read_case(struct reader *cases, struct test_case *test) {
  if (!cases->size) return false;
  test->model = read_blob(cases);
  test->cache_token = read_text(cases);
  test->signature = read_text(cases);
  test->output_names = read_blob(cases);
  test->invocations = read_blob(cases);
  return !cases->broken && is_whole(*test);
}
