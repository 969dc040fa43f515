/* The delegates that a batch can ask for. */
#pragma once

#include "batch.h"
#include "tflite.h"

/* The two that the rest of the runner treats specially. */
#define NNAPI_DELEGATE "nnapi"
#define NO_DELEGATE "cpu"

static inline bool uses(const struct backend *backend, const char *name) { return !strcmp(backend->delegate, name); }

/* Call it once, after load_tflite. `library_path` is for a delegate that is not in TFLite's own library.
 * Returns NULL, or why that delegate cannot be used. */
const char *load_delegate(const char *name, const char *library_path);

/* A NULL `cache_token` turns the compilation cache off. */
TfLiteDelegate *create_delegate(const struct backend *backend, const char *cache_folder, const char *cache_token);
void delete_delegate(TfLiteDelegate *delegate);
