#pragma once

#include "libc.h"

/* Appends to a string in an array, as much as fits. */
#define APPEND(array, ...) append(array, sizeof array, __VA_ARGS__)

__attribute__((format(printf, 3, 4))) static inline void append(char *text, size_t size, const char *format, ...) {
  size_t used = strlen(text);
  va_list arguments;
  va_start(arguments, format);
  vsnprintf(text + used, size - used, format, arguments);
  va_end(arguments);
}
