/* Linked in front of TFLite, it makes that a build that applies XNNPACK by default, on a system with API 30's log. */
#include <stdio.h>

void *TfLiteXNNPackDelegateCreate(const void *options);
int TfLiteInterpreterModifyGraphWithDelegate(void *interpreter, void *delegate);

void __android_log_logd_logger(const void *message) { printf("logcat: %s\n", (const char *)message); }
void __android_log_stderr_logger(const void *message) { printf("stderr: %s\n", (const char *)message); }

static void (*logger)(const void *message) = __android_log_logd_logger;

void __android_log_set_logger(void (*chosen)(const void *message)) { logger = chosen; }

int TfLiteInterpreterAllocateTensors(void *interpreter) {
  logger("a reason");
  return TfLiteInterpreterModifyGraphWithDelegate(interpreter, TfLiteXNNPackDelegateCreate(NULL));
}
