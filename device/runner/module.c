#include "module.h"

#include "crc.h"

#define MAGIC 0x4d484e4e /* "NNHM" */
#define MODULE_VERSION 4

static bool read_outcomes(struct reader *index, struct module *module) {
  for (int outcome = 0; outcome < OUTCOMES; outcome++) module->outcome_names[outcome] = read_text(index);
  module->faulty = read_number(index);
  module->declined = read_number(index);
  struct reader table = read_blob(index);
  if (table.size != sizeof module->outcomes) return false;
  memcpy(module->outcomes, table.data, table.size);
  for (size_t at = 0; at < table.size; at++)
    if (table.data[at] >= OUTCOMES) return false;
  return true;
}

bool read_module(struct reader file, struct reader payloads, struct module *module) {
  if (read_number(&file) != MAGIC || read_number(&file) != MODULE_VERSION) return false;
  struct reader index = read_blob(&file);
  if (extend_crc(0, index.data, index.size) != read_number(&file)) return false;
  struct reader probes = read_blob(&index);
  module->library = read_text(&index);
  module->device = read_text(&index);
  module->quiet_ms = read_number(&index);
  module->only_named = read_number(&index);
  module->accelerators = read_blob(&index);
  module->settings = read_blob(&index);
  module->flake_attempts = read_number(&index);
  if (!read_outcomes(&index, module)) return false;
  module->tests = index;
  module->payloads = payloads;
  if (index.broken || !module->tests.size || !read_batch(&probes, &module->probes)) return false;

  struct module rest = *module;
  struct test test;
  while (read_test(&rest, &test)) continue;
  return !rest.tests.broken && !rest.payloads.broken && !rest.payloads.size;
}

bool read_test(struct module *module, struct test *test) {
  if (!module->tests.size) return false;
  test->name = read_text(&module->tests);
  test->label = read_text(&module->tests);
  test->command = read_text(&module->tests);
  test->problem = read_text(&module->tests);
  test->allowances = read_blob(&module->tests);
  test->checksum = read_number(&module->tests);
  test->payload = read_blob(&module->payloads);
  return !module->tests.broken && !module->payloads.broken;
}

bool read_line(struct reader *lines, struct line *line) {
  line->reason = read_text(lines);
  struct reader limits = read_blob(lines);
  line->limits = (const struct limits *)limits.data;
  return limits.size == sizeof *line->limits;
}

bool read_allowance(const struct test *test, int position, struct allowance *allowance) {
  struct reader allowances = test->allowances;
  for (; position > 0; position--) read_blob(&allowances);
  struct reader fields = read_blob(&allowances);
  allowance->skip = read_number(&fields);
  if (!read_line(&fields, &allowance->own)) return false;
  allowance->rules.allow_refusal = read_number(&fields);
  allowance->rules.most_on_cpu = read_number(&fields);
  allowance->rules.nodes = read_blob(&fields);
  allowance->occurrences = read_blob(&fields);
  allowance->rests = read_blob(&fields);
  return !fields.broken;
}

static bool read_trial(struct reader *reader, struct trial *trial) {
  *trial = (struct trial){0};
  if (!read_case(reader, &trial->test)) return false;
  trial->bounds = read_blob(reader);
  return !reader->broken;
}

bool read_subgraph(struct reader *graphs, struct subgraph *subgraph) {
  if (!graphs->size) return false;
  subgraph->index = read_number(graphs);
  subgraph->first_node = read_number(graphs);
  subgraph->nodes = read_number(graphs);
  subgraph->ops = read_blob(graphs);
  return !graphs->broken && subgraph->nodes <= MAX_NODES && subgraph->first_node <= MAX_NODES - subgraph->nodes;
}

bool read_cut(struct reader *cuts, struct cut *cut) {
  if (!cuts->size) return false;
  cut->for_causes = read_number(cuts);
  struct reader nodes = read_blob(cuts);
  cut->nodes = (const uint32_t *)nodes.data;
  cut->count = nodes.size / sizeof *cut->nodes;
  cut->name = read_text(cuts);
  for (uint32_t at = 0; at < cut->count; at++)
    if (cut->nodes[at] >= MAX_NODES) return false;
  return read_trial(cuts, &cut->trial) && cut->count;
}

bool read_payload(const struct test *test, struct payload *payload) {
  struct reader reader = test->payload;
  if (extend_crc(0, reader.data, reader.size) != test->checksum) return false;
  payload->nodes = read_number(&reader);
  payload->has_control_flow = read_number(&reader);
  if (!read_trial(&reader, &payload->whole)) return false;
  payload->whole.graphs = read_blob(&reader);
  payload->cuts = reader;
  return !reader.broken && payload->nodes <= MAX_NODES;
}
