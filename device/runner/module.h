/* Reads the data of an exported module, which harness/export/data.py writes and describes. */
#pragma once

#include "execute.h"
#include "sizes.h"

#define MAX_NODES (1 << 20)

/* What the runner can tell about a trial. An ending is an `enum ending`, or one of these. */
enum { CRASHED = DRIVER_DIED, TIMED_OUT, ENDINGS };
enum delegation { NO_NODE, SOME_NODES, EVERY_NODE, DELEGATIONS };
enum outputs { RIGHT, WRONG, MISSING, OUTPUT_STATES };

/* An outcome is a number below this. Only the data says what those after the first mean. */
#define OUTCOMES 8
#define PASS 0

struct module {
  struct batch probes; /* Its backend is every test's too, but for the accelerator. */
  const char *library;
  const char *device; /* Whose lists these are. Empty if they hold for any device. */
  uint32_t quiet_ms;
  bool only_named;            /* Else the device's other accelerators are tested too. */
  struct reader accelerators; /* The names of those that must be there. */
  struct reader settings;     /* Each is a system property, then a blob of its harmless values. */
  const char *outcome_names[OUTCOMES];
  uint8_t outcomes[ENDINGS][DELEGATIONS][OUTPUT_STATES];
  uint32_t faulty;         /* A bit for each outcome in which the device did wrong. */
  uint32_t declined;       /* A bit for each outcome in which it only left nodes on the CPU. */
  uint32_t flake_attempts; /* How often a cut must pass before it is believed not to be a flake. */
  struct reader tests, payloads;
};

struct test {
  const char *name, *label, *command;
  const char *problem;      /* Why the host could not judge it, or empty. */
  struct reader allowances; /* One for each named accelerator, then one for any other. */
  uint32_t checksum;
  struct reader payload;
};

struct limits {
  int32_t most_on_cpu[OUTCOMES]; /* -1 where the outcome is not allowed. */
  double most_error;
};

/* A line of the lists. */
struct line {
  const char *reason; /* Empty where there is no line. */
  const struct limits *limits;
};

/* Bits that say what the rules of not_supported.txt allow one node. */
enum cover { COVERED = 1, UNPACKS_WEIGHTS = 2 };

struct rules {
  bool allow_refusal;   /* Of the whole model, for a dynamic tensor. */
  uint32_t most_on_cpu; /* What the test's own line allows without them. */
  struct reader nodes;  /* An `enum cover` for each node. Empty where there are no rules. */
};

/* What the lists say about a test on one accelerator. */
struct allowance {
  bool skip;
  struct line own;
  struct rules rules;
  struct reader occurrences; /* For each cut, a blob of the known causes that it is an occurrence of. */
  struct reader rests;
};

struct trial {
  struct test_case test;
  struct reader bounds; /* For each invocation, a blob of its outputs' bounds. */
  struct reader graphs; /* The subgraphs whose nodes are to be placed. Only a whole model has any. */
  struct error_size earlier; /* Set by the judge: the size of the errors that its nodes make alone. */
};

/* The nodes of all subgraphs are numbered in one row. */
struct subgraph {
  uint32_t index, first_node, nodes;
  struct reader ops;
};

struct cut {
  bool for_causes; /* It is run only to check a known cause. */
  const uint32_t *nodes;
  uint32_t count;
  const char *name;
  struct trial trial;
};

struct payload {
  uint32_t nodes;
  bool has_control_flow;
  struct trial whole;
  struct reader cuts;
};

/* Each returns false at the end of its list, or where the data is damaged. */
bool read_module(struct reader index, struct reader payloads, struct module *module);
bool read_test(struct module *module, struct test *test);
bool read_allowance(const struct test *test, int position, struct allowance *allowance);
bool read_line(struct reader *lines, struct line *line);
bool read_payload(const struct test *test, struct payload *payload);
bool read_subgraph(struct reader *graphs, struct subgraph *subgraph);
bool read_cut(struct reader *cuts, struct cut *cut);
