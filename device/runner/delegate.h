/* The delegates that a batch can ask for. */
#pragma once

#include "batch.h"
#include "tflite.h"

/* Call it once, after load_tflite. Returns NULL, or why that delegate cannot be used. */
const char *load_delegate(enum delegate_kind kind, const char *gpu_library_path);

/* A NULL `cache_token` turns the compilation cache off. */
TfLiteDelegate *create_delegate(const struct backend *backend, const char *cache_folder, const char *cache_token);
void delete_delegate(TfLiteDelegate *delegate);
