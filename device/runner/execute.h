/* Runs one case through TFLite and a delegate. It prints no result: a listener hears what happens. */
#pragma once

#include "batch.h"
#include "tflite.h"

#define MESSAGE_BYTES 512

enum ending { FINISHED, DECLINED, UNLOADABLE, FAILED, DRIVER_DIED };

struct listener {
  /* "load", "compile" or "invoke", before it starts. */
  void (*phase)(const char *name);
  /* A subgraph's execution plan, each time that it is delegated: its nodes, then the subgraph and its partitions. */
  void (*cpu_node)(int node);
  void (*plan)(int subgraph, int partitions);
  /* An invocation's outputs in order, then how long it took. */
  void (*output)(const TfLiteTensor *tensor);
  void (*invoked)(int64_t nanoseconds);
};

struct result {
  enum ending ending;
  char message[MESSAGE_BYTES]; /* Why it did not finish. All of TFLite's errors also go to stderr. */
  int64_t compile_ns;          /* 0 if it did not compile. */
};

void execute_case(const struct test_case *test, const struct backend *backend, const char *cache_folder,
                  const struct listener *listener, struct result *result);
