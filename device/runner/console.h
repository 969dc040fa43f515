/* An exported module's output. Only the first process writes it: TFLite and the drivers never hold the descriptor. */
#pragma once

#include "libc.h"

/* Writes a line that Tradefed is meant to parse. */
void protocol_line(const char *format, ...) __attribute__((format(printf, 1, 2)));

/* Writes each text in turn, up to a NULL, as indented lines in which Tradefed can find no marker. */
void remark(const char *text, ...) __attribute__((sentinel));

/* Writes a line if nothing has been written for this long. */
void keep_alive(uint32_t quiet_ms);

/* Wraps around, so only differences count. */
uint32_t now_ms(void);
