#include "tflite.h"

struct tflite tflite;

typedef void logger(const void *message);
static logger *log_to_logcat, *log_to_stderr;

static void log_to_both(const void *message) {
  log_to_logcat(message);
  log_to_stderr(message);
}

/* NNAPI returns only a code, and gives its reasons to logcat. liblog has had these since API 30. */
static void copy_log_to_stderr(void) {
  void (*set_logger)(logger *) = dlsym(tflite.library, "__android_log_set_logger");
  log_to_logcat = dlsym(tflite.library, "__android_log_logd_logger");
  log_to_stderr = dlsym(tflite.library, "__android_log_stderr_logger");
  if (set_logger && log_to_logcat && log_to_stderr) set_logger(log_to_both);
}

const char *load_tflite(const char *path) {
  if (!(tflite.library = dlopen(path, RTLD_LAZY))) return dlerror();
#define LOAD(result, name, ...) \
  if (!(tflite.name = dlsym(tflite.library, "TfLite" #name))) return "the TFLite library lacks TfLite" #name;
  TFLITE_FUNCTIONS(LOAD)
  tflite.OpaqueContextAcquireSubgraphContext = dlsym(tflite.library, "TfLiteOpaqueContextAcquireSubgraphContext");
  tflite.OpaqueContextReleaseSubgraphContext = dlsym(tflite.library, "TfLiteOpaqueContextReleaseSubgraphContext");
  /* LiteRT renamed these two. */
  tflite.OperatorGetCustomName = dlsym(tflite.library, "TfLiteRegistrationExternalGetCustomName");
  tflite.OperatorGetBuiltInCode = dlsym(tflite.library, "TfLiteRegistrationExternalGetBuiltInCode");
  if (!tflite.OperatorGetBuiltInCode) {
    LOAD(int, OperatorGetBuiltInCode, void)
    LOAD(const char *, OperatorGetCustomName, void)
  }
  copy_log_to_stderr();
  return NULL;
}
