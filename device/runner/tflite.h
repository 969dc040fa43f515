/* TFLite's C API, looked up in the AAR's library at run time. Its own headers are incomplete and partly C++. */
#pragma once

#include "libc.h"

typedef struct TfLiteContext TfLiteContext;
typedef struct TfLiteDelegate TfLiteDelegate;
typedef struct TfLiteInterpreter TfLiteInterpreter;
typedef struct TfLiteInterpreterOptions TfLiteInterpreterOptions;
typedef struct TfLiteModel TfLiteModel;
typedef struct TfLiteSignatureRunner TfLiteSignatureRunner;
typedef struct TfLiteTensor TfLiteTensor;
typedef void TfLiteReporter(void *data, const char *format, va_list arguments);

typedef struct {
  int size;
  int data[];
} TfLiteIntArray;

typedef struct {
  void *data;
  int (*prepare)(TfLiteContext *context, TfLiteDelegate *delegate, void *data);
  void *buffer_handle_callbacks[3];
  int64_t flags;
} TfLiteOpaqueDelegateBuilder;

enum { kTfLiteOk = 0, kTfLiteApplicationError = 3, kTfLiteUnresolvedOps = 7 };
enum { kTfLiteString = 5 };
enum { kTfLiteArenaRw = 2 };
enum { kTfLiteBuiltinDelegate = 51 };
enum { kTfLiteDelegateFlagsAllowDynamicTensors = 1 };

#define TFLITE_FUNCTIONS(F)                                                                                    \
  F(const char *, Version, void)                                                                               \
  F(const char *, TypeGetName, int)                                                                            \
  F(TfLiteModel *, ModelCreateWithErrorReporter, const void *, size_t, TfLiteReporter *, void *)               \
  F(void, ModelDelete, TfLiteModel *)                                                                          \
  F(TfLiteInterpreterOptions *, InterpreterOptionsCreate, void)                                                \
  F(void, InterpreterOptionsSetErrorReporter, TfLiteInterpreterOptions *, TfLiteReporter *, void *)            \
  F(void, InterpreterOptionsSetNumThreads, TfLiteInterpreterOptions *, int32_t)                                \
  F(void, InterpreterOptionsDelete, TfLiteInterpreterOptions *)                                                \
  F(TfLiteInterpreter *, InterpreterCreate, const TfLiteModel *, const TfLiteInterpreterOptions *)             \
  F(int32_t, InterpreterGetInputTensorCount, const TfLiteInterpreter *)                                        \
  F(TfLiteTensor *, InterpreterGetInputTensor, const TfLiteInterpreter *, int32_t)                             \
  F(int32_t, InterpreterGetOutputTensorCount, const TfLiteInterpreter *)                                       \
  F(TfLiteTensor *, InterpreterGetOutputTensor, const TfLiteInterpreter *, int32_t)                            \
  F(int, InterpreterResizeInputTensor, TfLiteInterpreter *, int32_t, const int32_t *, int32_t)                 \
  F(int, InterpreterAllocateTensors, TfLiteInterpreter *)                                                      \
  F(int, InterpreterModifyGraphWithDelegate, TfLiteInterpreter *, TfLiteDelegate *)                            \
  F(int, InterpreterInvoke, TfLiteInterpreter *)                                                               \
  F(void, InterpreterDelete, TfLiteInterpreter *)                                                              \
  F(TfLiteSignatureRunner *, InterpreterGetSignatureRunner, const TfLiteInterpreter *, const char *)           \
  F(TfLiteTensor *, SignatureRunnerGetInputTensor, TfLiteSignatureRunner *, const char *)                      \
  F(TfLiteTensor *, SignatureRunnerGetOutputTensor, const TfLiteSignatureRunner *, const char *)               \
  F(int, SignatureRunnerResizeInputTensor, TfLiteSignatureRunner *, const char *, const int32_t *, int32_t)    \
  F(int, SignatureRunnerAllocateTensors, TfLiteSignatureRunner *)                                              \
  F(int, SignatureRunnerInvoke, TfLiteSignatureRunner *)                                                       \
  F(void, SignatureRunnerDelete, TfLiteSignatureRunner *)                                                      \
  F(int, TensorType, const TfLiteTensor *)                                                                     \
  F(int32_t, TensorNumDims, const TfLiteTensor *)                                                              \
  F(int32_t, TensorDim, const TfLiteTensor *, int32_t)                                                         \
  F(size_t, TensorByteSize, const TfLiteTensor *)                                                              \
  F(void *, TensorData, const TfLiteTensor *)                                                                  \
  F(int, TensorRealloc, size_t, TfLiteTensor *)                                                                \
  F(int, OpaqueTensorGetAllocationType, const TfLiteTensor *)                                                  \
  F(TfLiteDelegate *, OpaqueDelegateCreate, const TfLiteOpaqueDelegateBuilder *)                               \
  F(void, OpaqueDelegateDelete, TfLiteDelegate *)                                                              \
  F(int, OpaqueContextGetExecutionPlan, TfLiteContext *, TfLiteIntArray **)                                    \
  F(int, OpaqueContextGetNodeAndRegistration, TfLiteContext *, int, void **, void **)

struct tflite {
#define DECLARE(result, name, ...) result (*name)(__VA_ARGS__);
  TFLITE_FUNCTIONS(DECLARE)
#undef DECLARE
  int (*OperatorGetBuiltInCode)(const void *registration);
  /* These may be NULL in TFLite 2.13. */
  const char *(*OperatorGetCustomName)(const void *registration);
  int (*OpaqueContextAcquireSubgraphContext)(TfLiteContext *, int, TfLiteContext **);
  int (*OpaqueContextReleaseSubgraphContext)(TfLiteContext *, int);
  void *library;
};

extern struct tflite tflite;

/* Returns NULL, or why the library cannot be used. From then on, what the process logs also goes to stderr. */
const char *load_tflite(const char *path);
