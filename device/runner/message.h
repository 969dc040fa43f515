/* Buffered text-proto output. */
#pragma once

#include "libc.h"

/* For names and numbers: at most 255 bytes a call. */
void put(const char *format, ...) __attribute__((format(printf, 1, 2)));

/* Each writes ` name: "value"`. */
void put_string(const char *name, const char *text);
void put_text(const char *name, const char *text, size_t size);
void put_base64(const char *name, const uint8_t *bytes, size_t size);

/* Closes the message, and ends its line with the line's CRC-32 as a comment. */
void end_message(void);

/* Voids a line that the loader or a dead process may have left unfinished. */
void cancel_line(void);

void flush_messages(void);

/* Flushes, and shares the buffer with the processes forked from here on. What one of them leaves unsent at its death
 * goes out with this one's next flush. Only one may write at a time. */
void share_messages(void);
