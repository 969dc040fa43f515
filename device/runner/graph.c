#include "graph.h"

/* Huge but finite in every floating-point type, so that it equals neither an expected NaN nor a value near zero. */
#define POISON 0x7b

static TfLiteTensor *input_tensor(const struct graph *graph, int index, const struct input *input) {
  if (graph->signature) return tflite.SignatureRunnerGetInputTensor(graph->signature, input->name);
  if (index >= tflite.InterpreterGetInputTensorCount(graph->interpreter)) return NULL;
  return tflite.InterpreterGetInputTensor(graph->interpreter, index);
}

static bool needs_resize(const struct graph *graph, int index, const struct input *input) {
  const TfLiteTensor *tensor = input_tensor(graph, index, input);
  if (!tensor) return false;
  if (tflite.TensorNumDims(tensor) != input->rank) return true;
  for (int axis = 0; axis < input->rank; axis++)
    if (tflite.TensorDim(tensor, axis) != input->shape[axis]) return true;
  return false;
}

bool graph_fits(const struct graph *graph, struct reader invocation) {
  struct input input;
  for (int index = 0; read_input(&invocation, &input); index++)
    if (needs_resize(graph, index, &input)) return false;
  return true;
}

int graph_resize(const struct graph *graph, struct reader invocation) {
  struct input input;
  for (int index = 0; read_input(&invocation, &input); index++) {
    if (!needs_resize(graph, index, &input)) continue;
    int status = graph->signature
                     ? tflite.SignatureRunnerResizeInputTensor(graph->signature, input.name, input.shape, input.rank)
                     : tflite.InterpreterResizeInputTensor(graph->interpreter, index, input.shape, input.rank);
    if (status != kTfLiteOk) return status;
  }
  return graph->signature ? tflite.SignatureRunnerAllocateTensors(graph->signature)
                          : tflite.InterpreterAllocateTensors(graph->interpreter);
}

static void poison(const TfLiteTensor *output) {
  /* Any other kind is a constant, holds state, or was computed once when the graph was prepared. */
  if (tflite.OpaqueTensorGetAllocationType(output) == kTfLiteArenaRw && tflite.TensorData(output))
    memset(tflite.TensorData(output), POISON, tflite.TensorByteSize(output));
}

bool graph_fill(const struct graph *graph, struct reader invocation) {
  /* First, since an output may be an input too. */
  graph_each_output(graph, poison);
  struct input input;
  int index = 0;
  for (; read_input(&invocation, &input); index++) {
    TfLiteTensor *tensor = input_tensor(graph, index, &input);
    if (!tensor) return false;
    if (tflite.TensorType(tensor) == kTfLiteString) tflite.TensorRealloc(input.bytes.size, tensor);
    if (tflite.TensorByteSize(tensor) != input.bytes.size) return false;
    if (tflite.TensorData(tensor)) memcpy(tflite.TensorData(tensor), input.bytes.data, input.bytes.size);
  }
  return graph->signature || index == tflite.InterpreterGetInputTensorCount(graph->interpreter);
}

int graph_invoke(const struct graph *graph) {
  return graph->signature ? tflite.SignatureRunnerInvoke(graph->signature)
                          : tflite.InterpreterInvoke(graph->interpreter);
}

void graph_each_output(const struct graph *graph, void (*visit)(const TfLiteTensor *output)) {
  if (!graph->signature) {
    for (int index = 0; index < tflite.InterpreterGetOutputTensorCount(graph->interpreter); index++)
      visit(tflite.InterpreterGetOutputTensor(graph->interpreter, index));
    return;
  }
  for (struct reader names = graph->output_names; names.size;) {
    const TfLiteTensor *output = tflite.SignatureRunnerGetOutputTensor(graph->signature, read_text(&names));
    if (output) visit(output);
  }
}
