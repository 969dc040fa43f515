/* Reads the batch file that harness/devices/batch.py writes and describes. Nothing is copied or trusted. */
#pragma once

#include "libc.h"

#define PROTOCOL_VERSION 2

/* Bytes yet to be read. Reading past the end sets `broken` and gives zeros and empty strings. */
struct reader {
  const uint8_t *data;
  size_t size;
  bool broken;
};

struct backend {
  const char *delegate;    /* Its name in delegate.c. */
  struct reader options;   /* An external delegate's: a key, its value, the next key. */
  const char *accelerator; /* Empty leaves the choice to NNAPI. */
  bool fp16;
  int max_partitions;
  int preference; /* NNAPI's code, or -1. */
  uint32_t timeout_ms;
};

struct batch {
  struct backend backend;
  struct reader cases;
};

struct test_case {
  struct reader model;
  const char *cache_token;    /* Empty turns the compilation cache off. */
  const char *signature;      /* Empty is the main graph, whose tensors go by position. */
  struct reader output_names; /* The signature's, in the graph's order. */
  struct reader invocations;  /* Each is a blob of inputs. */
};

struct input {
  const char *name; /* The signature's. */
  const int32_t *shape;
  int rank;
  struct reader bytes;
};

uint32_t read_number(struct reader *reader);
struct reader read_blob(struct reader *reader);
const char *read_text(struct reader *reader);

/* Maps a whole file for the life of the process. */
struct reader map_file(const char *path);

/* These return false at the end of the list, or where it is malformed. A case is checked down to its last input. */
bool read_batch(struct reader *file, struct batch *batch);
bool read_case(struct reader *cases, struct test_case *test);
bool read_input(struct reader *invocation, struct input *input);
