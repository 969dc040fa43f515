#pragma once

#include "libc.h"

/* zlib's CRC-32, continued from `checksum`, which starts at 0. */
static inline uint32_t extend_crc(uint32_t checksum, const void *data, size_t size) {
  static uint32_t table[256];
  if (!table[255])
    for (uint32_t byte = 0; byte < 256; byte++) {
      table[byte] = byte;
      for (int bit = 0; bit < 8; bit++) table[byte] = table[byte] >> 1 ^ (table[byte] & 1 ? 0xedb88320 : 0);
    }
  uint32_t crc = ~checksum;
  for (size_t at = 0; at < size; at++) crc = table[(crc ^ ((const uint8_t *)data)[at]) & 0xff] ^ crc >> 8;
  return ~crc;
}
