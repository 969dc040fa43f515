/* What NNAPI itself says about its devices. */
#pragma once

#include "libc.h"

struct accelerator {
  const char *name, *version;
  int32_t type;
  int64_t feature_level;
};

/* False where the system has no NNAPI. */
bool load_nnapi(void);

/* False past the last one, and before API 29, where none can be listed. */
bool get_accelerator(uint32_t index, struct accelerator *accelerator);

/* NNAPI reports no error for a dead driver, only that it supports nothing. So the first of these asks, once, whether
 * a driver takes a tiny ADD, and the second is false if it no longer does. An empty name means all of them. */
void watch_accelerator(const char *name);
bool accelerator_is_alive(const char *name);
