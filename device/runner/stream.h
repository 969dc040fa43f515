/* Runs cases for a host, and streams the messages that harness/devices/messages.py reads and describes. */
#pragma once

struct job {
  const char *tflite_library, *delegate_library, *batch, *cache_folder;
  int first, end; /* The cases to run: none, to ask what the device has, or to try the batch's delegate. */
};

int stream_job(const struct job *job);
