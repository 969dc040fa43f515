/* Buffered text-proto output. */
#pragma once

#include "libc.h"

/* For names and numbers: at most 255 bytes a call. */
void put(const char *format, ...) __attribute__((format(printf, 1, 2)));

/* Each writes ` name: "value"`. */
void put_string(const char *name, const char *text);
void put_text(const char *name, const char *text, size_t size);
void put_base64(const char *name, const uint8_t *bytes, size_t size);

void flush_messages(void);
