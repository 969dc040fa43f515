#include "console.h"

#include "message.h"

static uint32_t last_written;

uint32_t now_ms(void) {
  struct timespec now;
  clock_gettime(CLOCK_MONOTONIC, &now);
  return (uint32_t)now.tv_sec * 1000 + now.tv_nsec / 1000000;
}

static void end_line(void) {
  put("\n");
  flush_messages();
  last_written = now_ms();
}

void protocol_line(const char *format, ...) {
  char line[256];
  va_list arguments;
  va_start(arguments, format);
  vsnprintf(line, sizeof line, format, arguments);
  va_end(arguments);
  put("%s", line);
  end_line();
}

/* Tradefed looks for its markers anywhere in a line, and each starts with "[ " or "[=". */
void remark(const char *text, ...) {
  va_list rest;
  va_start(rest, text);
  put("  ");
  for (unsigned char before = 0; text; text = va_arg(rest, const char *))
    for (; *text; before = *text++) {
      unsigned char byte = *text;
      if (byte == '\n' && !text[1]) break;
      if (byte == '\n')
        put("\n  ");
      else if (byte < ' ' || byte == 0x7f || (before == '[' && (byte == ' ' || byte == '=')))
        put("\\x%02x", byte);
      else
        put("%c", byte);
    }
  va_end(rest);
  end_line();
}

void keep_alive(uint32_t quiet_ms) {
  if (now_ms() - last_written >= quiet_ms) remark("still running", NULL);
}
