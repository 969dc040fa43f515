#include "message.h"

#include "crc.h"
#include "watchdog.h"

#define MAX_PUT 256

static struct buffer {
  size_t used;
  char bytes[1 << 16];
} unshared, *buffer = &unshared;

static size_t summed;
static uint32_t checksum; /* Of the current line, up to `summed`. */

static void update_checksum(void) {
  checksum = extend_crc(checksum, buffer->bytes + summed, buffer->used - summed);
  summed = buffer->used;
}

void flush_messages(void) {
  update_checksum();
  size_t size = buffer->used;
  /* Emptied first: the host can tell what a death in mid-write lost, but would take a repeat for the case's fault. */
  buffer->used = summed = 0;
  write_output(buffer->bytes, size);
}

void share_messages(void) {
  flush_messages();
  buffer = shared_memory(sizeof *buffer);
}

static char *room_for(size_t size) {
  if (buffer->used + size > sizeof buffer->bytes) flush_messages();
  return buffer->bytes + buffer->used;
}

void put(const char *format, ...) {
  va_list arguments;
  va_start(arguments, format);
  int length = vsnprintf(room_for(MAX_PUT), MAX_PUT, format, arguments);
  va_end(arguments);
  buffer->used += length < MAX_PUT ? length : MAX_PUT - 1;
}

static void end_line(void) {
  put("\n");
  summed = buffer->used;
  checksum = 0;
}

void end_message(void) {
  put(" }");
  update_checksum();
  put(" #%08x", checksum);
  end_line();
}

void cancel_line(void) {
  put("\030"); /* ASCII's CANCEL */
  end_line();
}

void put_text(const char *name, const char *text, size_t size) {
  put(" %s: \"", name);
  for (size_t at = 0; at < size; at++) {
    unsigned char byte = text[at];
    if (byte < ' ' || byte > '~' || byte == '"' || byte == '\\') {
      put("\\x%02x", byte);
    } else {
      *room_for(1) = byte;
      buffer->used++;
    }
  }
  put("\"");
}

void put_string(const char *name, const char *text) { put_text(name, text, text ? strlen(text) : 0); }

void put_base64(const char *name, const uint8_t *bytes, size_t size) {
  static const char DIGITS[] = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";
  put(" %s: \"", name);
  for (size_t at = 0; at < size; at += 3) {
    size_t left = size - at;
    uint32_t bits = bytes[at] << 16 | (left > 1 ? bytes[at + 1] << 8 : 0) | (left > 2 ? bytes[at + 2] : 0);
    char *to = room_for(4);
    to[0] = DIGITS[bits >> 18];
    to[1] = DIGITS[bits >> 12 & 63];
    to[2] = left > 1 ? DIGITS[bits >> 6 & 63] : '=';
    to[3] = left > 2 ? DIGITS[bits & 63] : '=';
    buffer->used += 4;
  }
  put("\"");
}
