#include "flags.h"

#include "batch.h"

#define MAX_FLAG_FILE_BYTES (64 << 20)

static char problem[512];

static const char *complain(const char *subject, const char *fact) {
  snprintf(problem, sizeof problem, "%.300s: %s", subject, fact);
  return problem;
}

static void *allocate(size_t count, size_t size) {
  void *memory = calloc(count + 1, size);
  if (!memory) _exit(1);
  return memory;
}

static char *copy(const void *text, size_t size) { return memcpy(allocate(size, 1), text, size); }

/* Ends `*text` at the separator, returns it, and moves on. `*text` is NULL after the last part. */
static char *take_part(char **text, char separator) {
  char *part = *text;
  if ((*text = strchr(part, separator))) *(*text)++ = 0;
  return part;
}

static const char *after(const char *prefix, const char *text) {
  while (*prefix)
    if (*prefix++ != *text++) return NULL;
  return text;
}

static bool is_plain(const char *pattern) { return !strchr(pattern, '*') && !strchr(pattern, '?'); }

static int by_name(const void *left, const void *right) {
  return strcmp(*(const char *const *)left, *(const char *const *)right);
}

static struct patterns split_patterns(char *text) {
  struct patterns patterns = {.count = text && *text};
  if (!patterns.count) return patterns;
  for (const char *at = text; *at; at++) patterns.count += *at == ':';
  patterns.each = allocate(patterns.count, sizeof *patterns.each);
  for (size_t wild = patterns.count; text;) {
    const char *pattern = take_part(&text, ':');
    patterns.each[is_plain(pattern) ? patterns.plain++ : --wild] = pattern;
  }
  qsort(patterns.each, patterns.plain, sizeof *patterns.each, by_name);
  return patterns;
}

static bool matches(const char *pattern, const char *name) {
  const char *after_star = NULL, *resume = NULL;
  while (*name) {
    if (*pattern == '*') {
      after_star = ++pattern, resume = name;
    } else if (*pattern == '?' || *pattern == *name) {
      pattern++, name++;
    } else if (after_star) {
      pattern = after_star, name = ++resume;
    } else {
      return false;
    }
  }
  while (*pattern == '*') pattern++;
  return !*pattern;
}

static bool matches_any(const struct patterns *patterns, const char *name) {
  for (size_t index = patterns->plain; index < patterns->count; index++)
    if (matches(patterns->each[index], name)) return true;
  return patterns->plain && bsearch(&name, patterns->each, patterns->plain, sizeof name, by_name);
}

bool passes_filter(const struct flags *flags, const char *name) {
  return (!flags->wanted.count || matches_any(&flags->wanted, name)) && !matches_any(&flags->unwanted, name);
}

static const char *read_flag(const char *flag, struct flags *flags, const char **filter) {
  const char *name = after("--gtest_", flag), *value;
  if (!name) return complain(flag, "not a flag of GoogleTest. Use --gtest_filter or --gtest_list_tests.");
  if ((value = after("filter=", name))) *filter = value;
  if (!strcmp(name, "list_tests")) flags->list = true;
  if ((value = after("list_tests=", name))) flags->list = *value != '0' && *value != 'f' && *value != 'F';
  return NULL;
}

static const char *read_flag_file(const char *path, struct flags *flags, const char **filter) {
  struct reader file = map_file(path);
  if (file.broken || file.size > MAX_FLAG_FILE_BYTES)
    return complain(path, "the flag file is missing, empty or larger than 64 MiB. Check the path.");
  char *text = copy(file.data, file.size);
  if (strlen(text) < file.size) return complain(path, "the flag file is not UTF-8 text. Save it as UTF-8.");
  if (after("\xef\xbb\xbf", text)) text += 3;
  for (char *at = text; (at = strchr(at, '\r'));) *at = '\n';
  while (text) {
    char *line = take_part(&text, '\n');
    for (size_t end = strlen(line); end && (unsigned char)line[end - 1] <= ' ';) line[--end] = 0;
    while (*line == ' ' || *line == '\t') line++;
    if (*line && read_flag(line, flags, filter)) return problem;
  }
  return NULL;
}

static bool read_count(const char *text, uint32_t *count) {
  if (!text || !*text || strlen(text) > 9) return false;
  for (*count = 0; *text >= '0' && *text <= '9'; text++) *count = *count * 10 + (*text - '0');
  return !*text;
}

const char *read_flags(int argc, char **argv, struct flags *flags) {
  const char *filter = getenv("GTEST_FILTER");
  *flags = (struct flags){.shards = 1};
  for (int index = 1; index < argc; index++) {
    const char *path = after("--gtest_flagfile=", argv[index]);
    if (path ? read_flag_file(path, flags, &filter) : read_flag(argv[index], flags, &filter)) return problem;
  }
  if (filter) {
    char *text = copy(filter, strlen(filter));
    flags->wanted = split_patterns(take_part(&text, '-'));
    flags->unwanted = split_patterns(text);
  }
  const char *shard = getenv("GTEST_SHARD_INDEX"), *shards = getenv("GTEST_TOTAL_SHARDS");
  if ((shard || shards) &&
      !(read_count(shard, &flags->shard) && read_count(shards, &flags->shards) && flags->shard < flags->shards))
    return complain("GTEST_SHARD_INDEX", "not a number below GTEST_TOTAL_SHARDS. Set both, or neither.");
  return NULL;
}
