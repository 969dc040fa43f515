#include "gtest.h"
#include "libc.h"
#include "message.h"
#include "stream.h"

int main(int argc, char **argv) {
  if (argc == 1 || (argv[1][0] == '-' && strcmp(argv[1], "--help"))) return run_module(argc, argv);
  if (argc == 3 && !strcmp(argv[1], "describe")) return stream_job(&(struct job){.tflite_library = argv[2]});
  if (argc == 8 && !strcmp(argv[1], "run"))
    return stream_job(&(struct job){.tflite_library = argv[2],
                                    .delegate_library = argv[3],
                                    .batch = argv[4],
                                    .cache_folder = argv[5],
                                    .first = atoi(argv[6]),
                                    .end = atoi(argv[7])});
  put("usage: runner describe TFLITE_LIBRARY\n"
      "       runner run TFLITE_LIBRARY DELEGATE_LIBRARY BATCH CACHE_FOLDER FIRST END\n"
      "       runner [--gtest_list_tests] [--gtest_filter=A:B-C] [--gtest_flagfile=FILE]\n");
  flush_messages();
  return 2;
}
