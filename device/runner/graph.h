/* The graph that a case invokes. TFLite has one API for the main graph and another for a signature. */
#pragma once

#include "batch.h"
#include "tflite.h"

struct graph {
  TfLiteInterpreter *interpreter;
  TfLiteSignatureRunner *signature; /* NULL for the main graph. */
  struct reader output_names;
};

/* Whether each input has the shape that it has in this invocation. */
bool graph_fits(const struct graph *graph, struct reader invocation);

/* Resizes the inputs and allocates, which also resets the variables and delegates again. Returns a TFLite status. */
int graph_resize(const struct graph *graph, struct reader invocation);

/* Poisons the outputs and writes the inputs. False if the inputs are not the graph's in number and size. */
bool graph_fill(const struct graph *graph, struct reader invocation);

int graph_invoke(const struct graph *graph);
void graph_each_output(const struct graph *graph, void (*visit)(const TfLiteTensor *output));
