#include "tflite.h"

struct tflite tflite;

const char *load_tflite(const char *path) {
  if (!(tflite.library = dlopen(path, RTLD_LAZY))) return dlerror();
#define LOAD(result, name, ...) \
  if (!(tflite.name = dlsym(tflite.library, "TfLite" #name))) return "the TFLite library lacks TfLite" #name;
  TFLITE_FUNCTIONS(LOAD)
  tflite.OpaqueContextAcquireSubgraphContext = dlsym(tflite.library, "TfLiteOpaqueContextAcquireSubgraphContext");
  tflite.OpaqueContextReleaseSubgraphContext = dlsym(tflite.library, "TfLiteOpaqueContextReleaseSubgraphContext");
  /* LiteRT renamed this one. */
  tflite.OperatorGetBuiltInCode = dlsym(tflite.library, "TfLiteRegistrationExternalGetBuiltInCode");
  if (!tflite.OperatorGetBuiltInCode) {
    LOAD(int, OperatorGetBuiltInCode, void)
  }
  return NULL;
}
