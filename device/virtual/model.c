/* Memory and models. Single operands are validated here; operations and whole models by the driver service. */
#include "nnapi.h"

#include <sys/mman.h>

enum { TENSOR_INT32 = 4, PER_CHANNEL = 11, MAX_COPIED_VALUE = 128 };

/* By ANEURALNETWORKS_* operand code. */
static const struct {
    uint8_t bytes;
    bool tensor, quantized;
    int32_t lowest_zero_point, highest_zero_point;
} TYPES[] = {
    {4}, {4}, {4},              /* FLOAT32, INT32, UINT32 */
    {4, true}, {4, true},       /* TENSOR_FLOAT32, TENSOR_INT32 */
    {1, true, true, 0, 255},    /* TENSOR_QUANT8_ASYMM */
    {1},                        /* BOOL */
    {2, true, true},            /* TENSOR_QUANT16_SYMM */
    {2, true}, {1, true},       /* TENSOR_FLOAT16, TENSOR_BOOL8 */
    {2},                        /* FLOAT16 */
    {1, true},                  /* TENSOR_QUANT8_SYMM_PER_CHANNEL */
    {2, true, true, 0, 65535},  /* TENSOR_QUANT16_ASYMM */
    {1, true, true},            /* TENSOR_QUANT8_SYMM */
    {1, true, true, -128, 127}, /* TENSOR_QUANT8_ASYMM_SIGNED */
};

const char *type_fault(const Type *type) {
    if (type->code < 0 || type->code >= (int32_t)(sizeof TYPES / sizeof *TYPES)) return "unknown operand type";
    __auto_type rules = &TYPES[type->code];
    if (!rules->tensor && type->rank) return "a scalar has no dimensions";
    if (rules->quantized && !(type->scale > 0)) return "a quantized tensor needs a positive scale";
    if (!rules->quantized && type->scale != 0 && !(type->code == TENSOR_INT32 && type->scale > 0))
        return "this type takes no scale";
    if (type->zero_point < rules->lowest_zero_point || type->zero_point > rules->highest_zero_point)
        return "the zero point is out of range for the type";
    double bytes = rules->bytes;
    for (uint32_t i = 0; i < type->rank; i++) bytes *= type->shape[i];
    return bytes > UINT32_MAX ? "the tensor is larger than 4 GiB" : NULL;
}

size_t byte_size(int32_t code, uint32_t rank, const uint32_t *shape) {
    size_t size = TYPES[code].tensor && !rank ? 0 : TYPES[code].bytes;
    for (uint32_t i = 0; i < rank; i++) size *= shape[i];
    return size;
}

API int ANeuralNetworksMemory_createFromFd(size_t size, int protection, int fd, size_t offset, Memory **memory) {
    *memory = NULL;
    REQUIRE(size && fd >= 0, BAD_DATA, "no size or no file");
    void *bytes = mmap(NULL, size, protection, MAP_SHARED, fd, (off_t)offset);
    REQUIRE(bytes != MAP_FAILED, UNMAPPABLE, "the file cannot be mapped");
    *memory = duplicate(&(Memory){bytes, size}, sizeof(Memory));
    return OK;
}

API void ANeuralNetworksMemory_free(Memory *memory) {
    if (memory) munmap(memory->bytes, memory->size);
    free(memory);
}

const uint8_t *memory_range(const Memory *memory, size_t offset, size_t length) {
    bool within = (offset || length) && offset <= memory->size && length <= memory->size - offset;
    return within ? memory->bytes + offset : NULL;
}

API int ANeuralNetworksModel_create(Model **model) {
    *model = duplicate(&(Model){.id = new_id()}, sizeof(Model));
    return OK;
}

API void ANeuralNetworksModel_free(Model *model) {
    if (!model) return;
    if (model->finished) release(model->id);
    for (uint32_t i = 0; i < model->operand_count; i++) {
        free((void *)model->operands[i].type.shape);
        free(model->operands[i].copied_value);
        free(model->operands[i].channel_scales);
    }
    for (uint32_t i = 0; i < model->operation_count; i++) {
        free(model->operations[i].inputs.at);
        free(model->operations[i].outputs.at);
    }
    free(model->operands);
    free(model->operations);
    free(model->inputs.at);
    free(model->outputs.at);
    free(model->support);
    free(model);
}

#define REQUIRE_UNFINISHED(model) REQUIRE(!(model)->finished, BAD_STATE, "the model is finished")
#define REQUIRE_OPERAND(model, index) REQUIRE((uint32_t)(index) < (model)->operand_count, BAD_DATA, "no such operand")

/* Makes room for one more element by doubling whenever the count is a power of two. */
static void *grow(void *array, uint32_t count, size_t size) {
    return count & (count - 1) ? array : realloc(array, (count ? 2 * (size_t)count : 1) * size);
}

API int ANeuralNetworksModel_addOperand(Model *model, const Type *type) {
    REQUIRE_UNFINISHED(model);
    const char *fault = type_fault(type);
    REQUIRE(!fault, BAD_DATA, fault);
    Operand operand = {.type = *type};
    operand.type.shape = duplicate(type->shape, type->rank * sizeof *type->shape);
    model->operands = grow(model->operands, model->operand_count, sizeof operand);
    model->operands[model->operand_count++] = operand;
    return OK;
}

API int ANeuralNetworksModel_setOperandValue(Model *model, int32_t index, const void *value, size_t length) {
    REQUIRE_UNFINISHED(model);
    REQUIRE_OPERAND(model, index);
    REQUIRE(!value == !length, BAD_DATA, "a value and its length are given together or not at all");
    Operand *operand = &model->operands[index];
    size_t needed = byte_size(operand->type.code, operand->type.rank, operand->type.shape);
    REQUIRE(!value || length == needed, BAD_DATA, "the length is not that of a fully specified operand");
    free(operand->copied_value);
    operand->copied_value = length <= MAX_COPIED_VALUE ? duplicate(value, length) : NULL;
    operand->value = operand->copied_value ? operand->copied_value : value;
    operand->lifetime = value ? CONSTANT : OMITTED;
    return OK;
}

API int ANeuralNetworksModel_setOperandValueFromMemory(Model *model, int32_t index, const Memory *memory, size_t offset,
                                                       size_t length) {
    REQUIRE(memory, UNEXPECTED_NULL, "no memory");
    const uint8_t *value = memory_range(memory, offset, length);
    REQUIRE(value, BAD_DATA, "the range is not within the memory");
    return ANeuralNetworksModel_setOperandValue(model, index, value, length);
}

typedef struct {
    uint32_t axis, count;
    const float *scales;
} ChannelScales;

API int ANeuralNetworksModel_setOperandSymmPerChannelQuantParams(Model *model, int32_t index,
                                                                 const ChannelScales *given) {
    REQUIRE_UNFINISHED(model);
    REQUIRE_OPERAND(model, index);
    Operand *operand = &model->operands[index];
    REQUIRE(operand->type.code == PER_CHANNEL, BAD_DATA, "the operand is not quantized per channel");
    REQUIRE(given->axis < operand->type.rank && given->count && given->count == operand->type.shape[given->axis],
            BAD_DATA, "there must be one scale for each channel");
    for (uint32_t i = 0; i < given->count; i++) REQUIRE(given->scales[i] > 0, BAD_DATA, "a scale is not positive");
    free(operand->channel_scales);
    operand->channel_axis = given->axis;
    operand->channel_count = given->count;
    operand->channel_scales = duplicate(given->scales, given->count * sizeof(float));
    return OK;
}

static void put_operand(const Operand *operand, bool with_value) {
    const Type *type = &operand->type;
    put_array(8);
    put_int(type->code);
    put_ints(type->shape, type->rank);
    put_float(type->scale);
    put_int(type->zero_point);
    put_int(operand->lifetime);
    put_int(operand->channel_axis);
    put_bytes(operand->channel_scales, operand->channel_count * sizeof(float));
    put_bytes(operand->value, with_value && operand->value ? byte_size(type->code, type->rank, type->shape) : 0);
}

static void put_operands(const Model *model, const uint32_t *indices, uint32_t count) {
    put_array(count);
    for (uint32_t i = 0; i < count; i++) put_operand(&model->operands[indices[i]], false);
}

static Indices copy_indices(uint32_t count, const uint32_t *at) {
    return (Indices){count, duplicate(at, count * sizeof *at)};
}

API int ANeuralNetworksModel_addOperation(Model *model, int32_t code, uint32_t input_count, const uint32_t *inputs,
                                          uint32_t output_count, const uint32_t *outputs) {
    REQUIRE_UNFINISHED(model);
    for (uint32_t i = 0; i < input_count; i++) REQUIRE_OPERAND(model, inputs[i]);
    for (uint32_t i = 0; i < output_count; i++) REQUIRE_OPERAND(model, outputs[i]);
    begin(CHECK, 3);
    put_int(code);
    put_operands(model, inputs, input_count);
    put_operands(model, outputs, output_count);
    int status = call_unless_known();
    if (status != OK) return status;
    model->operations = grow(model->operations, model->operation_count, sizeof(Operation));
    model->operations[model->operation_count++] =
        (Operation){code, copy_indices(input_count, inputs), copy_indices(output_count, outputs)};
    return OK;
}

static int identify(Model *model, Indices *list, uint32_t count, const uint32_t *indices, Lifetime lifetime) {
    for (uint32_t i = 0; i < count; i++) {
        REQUIRE_OPERAND(model, indices[i]);
        REQUIRE(model->operands[indices[i]].lifetime == TEMPORARY, BAD_DATA, "the operand already has another role");
        model->operands[indices[i]].lifetime = lifetime;
    }
    free(list->at);
    *list = copy_indices(count, indices);
    return OK;
}

API int ANeuralNetworksModel_identifyInputsAndOutputs(Model *model, uint32_t input_count, const uint32_t *inputs,
                                                      uint32_t output_count, const uint32_t *outputs) {
    REQUIRE_UNFINISHED(model);
    int status = identify(model, &model->inputs, input_count, inputs, INPUT);
    return status != OK ? status : identify(model, &model->outputs, output_count, outputs, OUTPUT);
}

API int ANeuralNetworksModel_relaxComputationFloat32toFloat16(Model *model, bool allow) {
    REQUIRE_UNFINISHED(model);
    model->relaxed = allow;
    return OK;
}

API int ANeuralNetworksModel_finish(Model *model) {
    REQUIRE_UNFINISHED(model);
    begin(BUILD, 6);
    put_int(model->id);
    put_array(model->operand_count);
    for (uint32_t i = 0; i < model->operand_count; i++) put_operand(&model->operands[i], true);
    put_array(model->operation_count);
    for (uint32_t i = 0; i < model->operation_count; i++) {
        const Operation *operation = &model->operations[i];
        put_array(3);
        put_int(operation->code);
        put_ints(operation->inputs.at, operation->inputs.count);
        put_ints(operation->outputs.at, operation->outputs.count);
    }
    put_ints(model->inputs.at, model->inputs.count);
    put_ints(model->outputs.at, model->outputs.count);
    put_bool(model->relaxed);
    void *answer = NULL;
    int status = call(&answer);
    model->support = answer;
    model->finished = status == OK;
    return status;
}

API int ANeuralNetworksModel_getSupportedOperationsForDevices(const Model *model, const Device *const *devices,
                                                              uint32_t count, bool *supported) {
    REQUIRE(model->finished, BAD_STATE, "the model is not finished");
    REQUIRE(count, BAD_DATA, "no devices");
    for (uint32_t i = 0; i < model->operation_count; i++)
        supported[i] = model->support->by_operation[i] & device_bits(devices, count);
    return OK;
}
