#pragma once

#include "libc.h"

/* zlib's CRC-32, continued from `checksum`, which starts at 0. Each ABI is little-endian. */
static inline uint32_t extend_crc(uint32_t checksum, const void *data, size_t size) {
  static uint32_t table[8][256]; /* What a byte adds when so many more follow it. */
  if (!table[7][255])
    for (uint32_t byte = 0; byte < 256; byte++)
      for (uint32_t crc = byte, later = 0; later < 8; later++) {
        for (int bit = 0; bit < 8; bit++) crc = crc >> 1 ^ (crc & 1 ? 0xedb88320 : 0);
        table[later][byte] = crc;
      }
  const uint8_t *next = data;
  uint32_t crc = ~checksum;
  for (uint64_t word; size >= sizeof word; next += sizeof word, size -= sizeof word) {
    __builtin_memcpy(&word, next, sizeof word);
    word ^= crc;
    crc = 0;
    for (int at = 0; at < 8; at++) crc ^= table[7 - at][word >> 8 * at & 0xff];
  }
  while (size--) crc = table[0][(crc ^ *next++) & 0xff] ^ crc >> 8;
  return ~crc;
}
