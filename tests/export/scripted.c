/* Puts a script in place of TFLite and the device, under the runner's own judging.
 *   scripted INDEX CASES
 * Each line of input has an execution of the whole model, then one of its first node alone. For each it prints the
 * outcome, and whether each test's own line allows it. */
#include "finding.h"

static struct script {
  int ending, partitions /* -1 for no plan */, cpu_node /* or -1 */, outputs;
  float value;
} whole, first, *current;

struct tflite tflite;
static uint8_t places[2];
static const uint8_t *first_model;

static int type_of(const TfLiteTensor *tensor) { return 1; }
static const char *name_of(int type) { return "FLOAT32"; }
static int rank_of(const TfLiteTensor *tensor) { return 0; }
static size_t size_of(const TfLiteTensor *tensor) { return sizeof(float); }
static void *data_of(const TfLiteTensor *tensor) { return &current->value; }

void execute_case(const struct test_case *test, const struct backend *backend, const char *cache_folder,
                  const struct listener *listener, struct result *result) {
  *result = (struct result){.ending = current->ending};
  if (current->cpu_node >= 0) listener->cpu_node(current->cpu_node);
  if (current->partitions >= 0) listener->plan(0, current->partitions);
  for (int output = 0; output < current->outputs; output++) listener->output(NULL);
  if (current->outputs) listener->invoked(0);
}

uint8_t *node_places(void) { return places; }

const char *worker_log(void) { return ""; }

bool run_trial(const struct module *module, struct target *target, const struct trial *trial, uint32_t nodes,
               struct report *report) {
  static struct script declined = {DECLINED, -1, -1};
  current = trial->graphs.size ? &whole : trial->test.model.data == first_model ? &first : &declined;
  memset(places, UNPLACED, nodes);
  execute_trial(trial, NULL, places, report);
  return true;
}

static bool read_script(struct script *to) {
  return scanf("%d %d %d %d %f", &to->ending, &to->partitions, &to->cpu_node, &to->outputs, &to->value) == 5;
}

int main(int argc, char **argv) {
  tflite = (struct tflite){.TensorType = type_of, .TypeGetName = name_of, .TensorNumDims = rank_of,
                           .TensorByteSize = size_of, .TensorData = data_of};
  struct module module, rest;
  struct test test;
  struct payload payload;
  struct cut cut;
  if (!read_module(map_file(argv[1]), map_file(argv[2]), &module)) return 1;
  rest = module;
  if (!read_test(&rest, &test) || !read_payload(&test, &payload)) return 1;
  if (!read_cut(&(struct reader){payload.cuts.data, payload.cuts.size}, &cut)) return 1;
  first_model = cut.trial.test.model.data;
  while (read_script(&whole) && read_script(&first)) {
    struct finding finding;
    struct allowance allowance;
    judge_model(&module, &payload, &(struct target){0}, &finding);
    printf("%s ", module.outcome_names[finding.outcome]);
    for (rest = module; read_test(&rest, &test) && read_allowance(&test, 0, &allowance);)
      printf("%d", line_allows(&allowance.own, &finding));
    puts("");
  }
}
