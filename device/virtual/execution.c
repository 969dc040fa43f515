/* Compilations and executions. */
#include "nnapi.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <unistd.h>

enum { CACHE_TOKEN_BYTES = 32 };

typedef struct {
    uint32_t id;
    const Model *model;
    uint8_t devices; /* none: NNAPI chooses */
    char cache_file[PATH_MAX];
    bool finished;
} Compilation;

typedef struct {
    bool bound;
    uint8_t *bytes;
    size_t length;
    Indices shape;
} Argument;

typedef struct {
    const Compilation *compilation;
    Argument *inputs, *outputs;
    uint32_t argument_count;
    bool padded, reusable, computed;
} Execution;

API int ANeuralNetworksCompilation_create(const Model *model, Compilation **compilation) {
    *compilation = NULL;
    REQUIRE(model->finished, BAD_STATE, "the model is not finished");
    *compilation = duplicate(&(Compilation){.id = new_id(), .model = model}, sizeof(Compilation));
    return OK;
}

API int ANeuralNetworksCompilation_createForDevices(const Model *model, const Device *const *devices, uint32_t count,
                                                    Compilation **compilation) {
    REQUIRE(count, BAD_DATA, "no devices");
    int status = ANeuralNetworksCompilation_create(model, compilation);
    if (status == OK) (*compilation)->devices = device_bits(devices, count);
    return status;
}

API void ANeuralNetworksCompilation_free(Compilation *compilation) {
    if (compilation && compilation->finished) release(compilation->id);
    free(compilation);
}

API int ANeuralNetworksCompilation_setPreference(Compilation *compilation, int32_t preference) {
    REQUIRE(0 <= preference && preference <= 2, BAD_DATA, "no such preference");
    return OK;
}

API int ANeuralNetworksCompilation_setPriority(Compilation *compilation, int priority) {
    REQUIRE(priority == 90 || priority == 100 || priority == 110, BAD_DATA, "no such priority");
    return OK;
}

/* A driver may ignore deadlines. */
API int ANeuralNetworksCompilation_setTimeout(Compilation *compilation, uint64_t nanoseconds) { return OK; }
API int ANeuralNetworksExecution_setTimeout(Execution *execution, uint64_t nanoseconds) { return OK; }
API int ANeuralNetworksExecution_setLoopTimeout(Execution *execution, uint64_t nanoseconds) { return OK; }

API int ANeuralNetworksCompilation_setCaching(Compilation *compilation, const char *folder, const uint8_t *token) {
    REQUIRE(folder && token, UNEXPECTED_NULL, "no folder or no token");
    char name[2 * CACHE_TOKEN_BYTES + 1];
    for (int i = 0; i < CACHE_TOKEN_BYTES; i++) sprintf(name + 2 * i, "%02x", token[i]);
    snprintf(compilation->cache_file, sizeof compilation->cache_file, "%s/%s", folder, name);
    return OK;
}

/* There is no compiled code to keep, so the cache holds only the fact that this token was compiled. */
static bool was_cached(const Compilation *compilation) {
    int file = open(compilation->cache_file, O_CREAT | O_EXCL | O_WRONLY | O_CLOEXEC, 0600);
    if (file >= 0) close(file);
    return file < 0 && errno == EEXIST;
}

API int ANeuralNetworksCompilation_finish(Compilation *compilation) {
    REQUIRE(!compilation->finished, BAD_STATE, "the compilation is finished");
    bool may_fail = !(compilation->devices & compilation->model->support->sure_to_compile);
    begin(COMPILE, 5);
    put_int(compilation->id);
    put_int(compilation->model->id);
    put_int(compilation->devices);
    put_bool(*compilation->cache_file && was_cached(compilation));
    put_bool(may_fail);
    int status = OK;
    if (may_fail) status = call(NULL);
    else post();
    compilation->finished = status == OK;
    return status;
}

API int ANeuralNetworksExecution_create(const Compilation *compilation, Execution **execution) {
    *execution = NULL;
    REQUIRE(compilation, UNEXPECTED_NULL, "no compilation");
    REQUIRE(compilation->finished, BAD_STATE, "the compilation is not finished");
    uint32_t inputs = compilation->model->inputs.count, count = inputs + compilation->model->outputs.count;
    Argument *arguments = calloc(count, sizeof *arguments);
    *execution = duplicate(&(Execution){compilation, arguments, arguments + inputs, count}, sizeof(Execution));
    return OK;
}

API void ANeuralNetworksExecution_free(Execution *execution) {
    if (!execution) return;
    for (uint32_t i = 0; i < execution->argument_count; i++) free(execution->inputs[i].shape.at);
    free(execution->inputs);
    free(execution);
}

API int ANeuralNetworksExecution_enableInputAndOutputPadding(Execution *execution, bool enable) {
    execution->padded = enable;
    return OK;
}

API int ANeuralNetworksExecution_setReusable(Execution *execution, bool reusable) {
    execution->reusable = reusable;
    return OK;
}

static bool refines(const Type *given, const Type *declared) {
    if (declared->rank && given->rank != declared->rank) return false;
    for (uint32_t i = 0; i < declared->rank; i++)
        if (declared->shape[i] && declared->shape[i] != given->shape[i]) return false;
    return !type_fault(given);
}

static int bind_argument(Execution *execution, Lifetime role, uint32_t index, const Type *given, const void *bytes,
                         size_t length) {
    const Model *model = execution->compilation->model;
    Indices operands = role == INPUT ? model->inputs : model->outputs;
    REQUIRE(index < operands.count, BAD_DATA, "no such input or output");
    Argument *argument = (role == INPUT ? execution->inputs : execution->outputs) + index;
    REQUIRE(!argument->bound, BAD_STATE, "it is bound already");
    const Type *declared = &model->operands[operands.at[index]].type, *type = given ? given : declared;
    REQUIRE(refines(type, declared), BAD_DATA, "the type contradicts the model");
    size_t needed = bytes ? byte_size(declared->code, type->rank, type->shape) : 0;
    REQUIRE(needed || !bytes || role == OUTPUT, BAD_DATA, "the input's dimensions are not fully specified");
    REQUIRE(!needed || length == needed || (length > needed && execution->padded), BAD_DATA,
            "the length is not that of the operand");
    Indices shape = {type->rank, duplicate(type->shape, type->rank * sizeof *type->shape)};
    *argument = (Argument){true, (uint8_t *)bytes, needed ? needed : length, shape};
    return OK;
}

static int bind_memory(Execution *execution, Lifetime role, uint32_t index, const Type *type, const Memory *memory,
                       size_t offset, size_t length) {
    REQUIRE(memory, UNEXPECTED_NULL, "no memory");
    const uint8_t *bytes = memory_range(memory, offset, length);
    REQUIRE(bytes, BAD_DATA, "the range is not within the memory");
    return bind_argument(execution, role, index, type, bytes, length);
}

API int ANeuralNetworksExecution_setInput(Execution *execution, int32_t index, const Type *type, const void *bytes,
                                          size_t length) {
    REQUIRE(bytes || !length, UNEXPECTED_NULL, "no buffer");
    return bind_argument(execution, INPUT, index, type, bytes, length);
}

API int ANeuralNetworksExecution_setOutput(Execution *execution, int32_t index, const Type *type, void *bytes,
                                           size_t length) {
    REQUIRE(bytes || !length, UNEXPECTED_NULL, "no buffer");
    return bind_argument(execution, OUTPUT, index, type, bytes, length);
}

API int ANeuralNetworksExecution_setInputFromMemory(Execution *execution, int32_t index, const Type *type,
                                                    const Memory *memory, size_t offset, size_t length) {
    return bind_memory(execution, INPUT, index, type, memory, offset, length);
}

API int ANeuralNetworksExecution_setOutputFromMemory(Execution *execution, int32_t index, const Type *type,
                                                     const Memory *memory, size_t offset, size_t length) {
    return bind_memory(execution, OUTPUT, index, type, memory, offset, length);
}

/* Each output is 32-bit words (its byte count, its rank, its dimensions) and then its bytes. */
static void take_outputs(Execution *execution, const uint8_t *at) {
    for (uint32_t i = 0; i < execution->compilation->model->outputs.count; i++) {
        Argument *output = &execution->outputs[i];
        struct { uint32_t size, rank; } head;
        memcpy(&head, at, sizeof head);
        at += sizeof head;
        free(output->shape.at);
        output->shape = (Indices){head.rank, duplicate(at, head.rank * sizeof(uint32_t))};
        at += head.rank * sizeof(uint32_t);
        if (head.size && head.size <= output->length) memcpy(output->bytes, at, head.size);
        at += head.size;
    }
}

API int ANeuralNetworksExecution_compute(Execution *execution) {
    const Model *model = execution->compilation->model;
    REQUIRE(execution->reusable || !execution->computed, BAD_STATE, "the execution is not reusable");
    for (uint32_t i = 0; i < execution->argument_count; i++)
        REQUIRE(execution->inputs[i].bound, BAD_DATA, "an input or output is not bound");
    execution->computed = true;
    begin(EXECUTE, 3);
    put_int(execution->compilation->id);
    put_array(model->inputs.count);
    for (uint32_t i = 0; i < model->inputs.count; i++) {
        const Argument *input = &execution->inputs[i];
        put_array(2);
        put_ints(input->shape.at, input->shape.count);
        put_bytes(input->bytes, input->length);
    }
    put_array(model->outputs.count);
    for (uint32_t i = 0; i < model->outputs.count; i++) put_int((int64_t)execution->outputs[i].length);
    void *answer = NULL;
    int status = call(&answer);
    if (status == OK) take_outputs(execution, answer);
    free(answer);
    return status;
}

API int ANeuralNetworksExecution_getOutputOperandDimensions(Execution *execution, int32_t index, uint32_t *dimensions) {
    REQUIRE(execution->computed, BAD_STATE, "the execution has not run");
    REQUIRE((uint32_t)index < execution->compilation->model->outputs.count, BAD_DATA, "no such output");
    Indices shape = execution->outputs[index].shape;
    REQUIRE(shape.count, BAD_DATA, "a scalar has no dimensions");
    memcpy(dimensions, shape.at, shape.count * sizeof *dimensions);
    return OK;
}

/* An event is the status of an execution that has already run. */
API int ANeuralNetworksExecution_startCompute(Execution *execution, int **event) {
    *event = duplicate(&(int){ANeuralNetworksExecution_compute(execution)}, sizeof(int));
    return OK;
}

API int ANeuralNetworksEvent_wait(const int *event) { return *event; }
API void ANeuralNetworksEvent_free(int *event) { free(event); }

/* A burst keeps nothing between executions. */
API int ANeuralNetworksBurst_create(Compilation *compilation, void **burst) {
    *burst = compilation;
    return OK;
}

API void ANeuralNetworksBurst_free(void *burst) {}

API int ANeuralNetworksExecution_burstCompute(Execution *execution, void *burst) {
    return ANeuralNetworksExecution_compute(execution);
}
