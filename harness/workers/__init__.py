"""A pool of processes in which a crash or a hang costs only one task."""
