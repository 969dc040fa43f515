/* A vendor's delegate in small: it hands the work to XNNPACK, and needs a second library (plugin_helper.c).
 * With the option take=nothing it claims no node. */
#include <stddef.h>
#include <string.h>

void *TfLiteXNNPackDelegateCreate(const void *options);
void TfLiteXNNPackDelegateDelete(void *delegate);
const char *known_option(void);

static int claim_nothing(void *context, void *delegate) { return 0; }

static struct {
  void *data;
  int (*prepare)(void *context, void *delegate);
  void *rest[8];
} idle = {.prepare = claim_nothing};

void *tflite_plugin_create_delegate(char **keys, char **values, size_t count, void (*report_error)(const char *)) {
  for (size_t index = 0; index < count; index++) {
    if (strcmp(keys[index], known_option())) {
      report_error("unknown option");
      return NULL;
    }
    if (!strcmp(values[index], "nothing")) return &idle;
  }
  return TfLiteXNNPackDelegateCreate(NULL);
}

void tflite_plugin_destroy_delegate(void *delegate) {
  if (delegate != &idle) TfLiteXNNPackDelegateDelete(delegate);
}
