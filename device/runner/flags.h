/* GoogleTest's flags and environment variables, as far as they choose tests. */
#pragma once

#include "libc.h"

struct patterns {
  const char **each; /* The plain names first, sorted: a retry's filter names thousands of tests. */
  size_t plain, count;
};

struct flags {
  bool list;
  struct patterns wanted, unwanted;
  uint32_t shard, shards;
};

/* Returns NULL, or what is wrong. The flags live as long as the process. */
const char *read_flags(int argc, char **argv, struct flags *flags);

bool passes_filter(const struct flags *flags, const char *name);
