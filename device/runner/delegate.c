#include "delegate.h"

#define MAX_OPTIONS 256

/* Later releases append fields to these, so each leaves room for more than the library will write. */
struct nnapi_options {
  int preference;
  const char *accelerator, *cache_folder, *cache_token;
  int disallow_nnapi_cpu, allow_fp16, max_partitions;
  void *room[32];
};

struct xnnpack_options {
  int32_t threads;
  uint32_t flags;
  void *room[32];
};

struct gpu_options {
  int32_t allow_precision_loss, preference, priorities[3];
  int64_t flags;
  int32_t max_partitions;
  const char *cache_folder, *cache_token;
  void *room[32];
};

enum { NNAPI_SUSTAINED_SPEED = 2, XNNPACK_FORCE_FP16 = 4 };
enum { GPU_SUSTAINED_SPEED = 1, GPU_MIN_LATENCY = 2, GPU_SERIALIZATION = 8 };

static void *default_options;
static TfLiteDelegate *(*create)(const void *options);
static void (*destroy)(TfLiteDelegate *delegate);

static TfLiteDelegate *create_nnapi(const struct backend *backend, const char *cache_folder, const char *cache_token) {
  struct nnapi_options options = ((struct nnapi_options (*)(void))default_options)();
  /* Naming the accelerator turns off NNAPI's silent fallback to the CPU. */
  options.accelerator = *backend->accelerator ? backend->accelerator : NULL;
  options.preference = backend->preference;
  options.allow_fp16 = backend->fp16;
  options.max_partitions = backend->max_partitions;
  options.cache_folder = cache_token ? cache_folder : NULL;
  options.cache_token = cache_token;
  return create(&options);
}

static TfLiteDelegate *create_xnnpack(const struct backend *backend, const char *cache_folder, const char *cache_token) {
  (void)cache_folder, (void)cache_token;
  struct xnnpack_options options = ((struct xnnpack_options (*)(void))default_options)();
  if (!backend->fp16) return create(&options);
  options.flags |= XNNPACK_FORCE_FP16;
  TfLiteDelegate *delegate = create(&options);
  /* Some releases keep the flags elsewhere, and would quietly compute in fp32. */
  int (*get_flags)(TfLiteDelegate *) = dlsym(tflite.library, "TfLiteXNNPackDelegateGetFlags");
  if (!delegate || (get_flags && get_flags(delegate) & XNNPACK_FORCE_FP16)) return delegate;
  destroy(delegate);
  return NULL;
}

static TfLiteDelegate *create_gpu(const struct backend *backend, const char *cache_folder, const char *cache_token) {
  struct gpu_options options = ((struct gpu_options (*)(void))default_options)();
  options.max_partitions = backend->max_partitions ? backend->max_partitions : INT32_MAX;
  if (backend->preference == NNAPI_SUSTAINED_SPEED) options.preference = GPU_SUSTAINED_SPEED;
  if (backend->fp16) {
    options.allow_precision_loss = true;
    options.priorities[0] = GPU_MIN_LATENCY;
  }
  if (cache_token) {
    options.flags |= GPU_SERIALIZATION;
    options.cache_folder = cache_folder;
    options.cache_token = cache_token;
  }
  return create(&options);
}

static void report_external_error(const char *message) {
  (void)!write(STDERR_FILENO, message, strlen(message));
  (void)!write(STDERR_FILENO, "\n", 1);
}

static TfLiteDelegate *create_external(const struct backend *backend, const char *cache_folder,
                                       const char *cache_token) {
  (void)cache_folder, (void)cache_token;
  /* Static, since a delegate may keep these pointers. */
  static const char *keys[MAX_OPTIONS], *values[MAX_OPTIONS];
  size_t count = 0;
  for (struct reader options = backend->options; options.size && count < MAX_OPTIONS; count++) {
    keys[count] = read_text(&options);
    values[count] = read_text(&options);
  }
  TfLiteDelegate *(*create_plugin)(const char **, const char **, size_t, void (*)(const char *)) = (void *)create;
  return create_plugin(keys, values, count, report_external_error);
}

/* One row for each delegate of harness/delegates.py. */
static const struct kind {
  const char *name;
  bool has_own_library;
  const char *options_symbol, *create_symbol, *delete_symbol;
  TfLiteDelegate *(*create)(const struct backend *backend, const char *cache_folder, const char *cache_token);
} DELEGATES[] = {
    {NNAPI_DELEGATE, false, "TfLiteNnapiDelegateOptionsDefault", "TfLiteNnapiDelegateCreate",
     "TfLiteNnapiDelegateDelete", create_nnapi},
    {"xnnpack", false, "TfLiteXNNPackDelegateOptionsDefault", "TfLiteXNNPackDelegateCreate",
     "TfLiteXNNPackDelegateDelete", create_xnnpack},
    {"gpu", true, "TfLiteGpuDelegateOptionsV2Default", "TfLiteGpuDelegateV2Create", "TfLiteGpuDelegateV2Delete",
     create_gpu},
    {"external", true, NULL, "tflite_plugin_create_delegate", "tflite_plugin_destroy_delegate", create_external},
};

static const struct kind *loaded;

static const char *lacks(const char *symbol) {
  static char problem[100];
  snprintf(problem, sizeof problem, "the library does not export %s", symbol);
  return problem;
}

const char *load_delegate(const char *name, const char *library_path) {
  if (!strcmp(name, NO_DELEGATE)) return NULL;
  for (size_t row = 0; row < sizeof DELEGATES / sizeof *DELEGATES; row++)
    if (!strcmp(DELEGATES[row].name, name)) loaded = &DELEGATES[row];
  if (!loaded) return "the runner does not know this delegate";
  void *library = loaded->has_own_library ? dlopen(library_path, RTLD_NOW) : tflite.library;
  if (!library) return dlerror();
  if (!(create = dlsym(library, loaded->create_symbol))) return lacks(loaded->create_symbol);
  if (!(destroy = dlsym(library, loaded->delete_symbol))) return lacks(loaded->delete_symbol);
  if (loaded->options_symbol && !(default_options = dlsym(library, loaded->options_symbol)))
    return lacks(loaded->options_symbol);
  return NULL;
}

TfLiteDelegate *create_delegate(const struct backend *backend, const char *cache_folder, const char *cache_token) {
  return loaded->create(backend, cache_folder, cache_token);
}

void delete_delegate(TfLiteDelegate *delegate) { destroy(delegate); }
