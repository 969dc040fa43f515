/* What NNAPI itself says about its devices. */
#pragma once

#include "libc.h"

struct accelerator {
  const char *name, *version;
  int32_t type;
  int64_t feature_level;
  const void *device;
};

/* False where the system has no NNAPI. */
bool load_nnapi(void);

/* False past the last one, and before API 29, where none can be listed. */
bool get_accelerator(uint32_t index, struct accelerator *accelerator);

/* Waits for a driver's service that is restarting. False if NNAPI says that it is dead. */
bool accelerator_is_alive(const char *name);
