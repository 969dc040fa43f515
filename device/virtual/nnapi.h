/* What the parts of the virtual device's libneuralnetworks.so share. */
#pragma once
#define _GNU_SOURCE
#include <stdbool.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

#define API __attribute__((visibility("default")))

enum { OK = 0, UNEXPECTED_NULL = 3, BAD_DATA = 4, OP_FAILED = 5, BAD_STATE = 6, UNMAPPABLE = 7, DEAD_OBJECT = 14 };

/* Logs the reason and returns the status from the API call, as NNAPI does. */
#define REQUIRE(condition, status, reason) \
    do { if (!(condition)) return refuse(status, __func__, reason); } while (0)
int refuse(int status, const char *call, const char *reason);

/* ANeuralNetworksOperandType */
typedef struct {
    int32_t code;
    uint32_t rank;
    const uint32_t *shape;
    float scale;
    int32_t zero_point;
} Type;

typedef struct {
    uint32_t count;
    uint32_t *at;
} Indices;

/* In the order of Lifetime in harness/virtual/model.py. */
typedef enum { TEMPORARY, INPUT, OUTPUT, CONSTANT, OMITTED } Lifetime;

typedef struct {
    Type type;
    Lifetime lifetime;
    const void *value;
    void *copied_value;
    uint32_t channel_axis, channel_count;
    float *channel_scales;
} Operand;

typedef struct {
    int32_t code;
    Indices inputs, outputs;
} Operation;

/* The answer to BUILD. Each byte has a bit for each device. */
typedef struct {
    uint8_t sure_to_compile;
    uint8_t by_operation[];
} Support;

typedef struct {
    uint32_t id, operand_count, operation_count;
    Operand *operands;
    Operation *operations;
    Indices inputs, outputs;
    bool finished, relaxed;
    Support *support;
} Model;

typedef struct {
    uint8_t *bytes;
    size_t size;
} Memory;

typedef struct {
    char name[41];
    int32_t kind;
    int64_t level;
    uint8_t bit;
} Device;

/* model.c */
const char *type_fault(const Type *type);
size_t byte_size(int32_t code, uint32_t rank, const uint32_t *shape); /* 0 if not fully specified */
const uint8_t *memory_range(const Memory *memory, size_t offset, size_t length);

/* device.c */
uint8_t device_bits(const Device *const *devices, uint32_t count);

/* link.c: a request is a MessagePack array, as declared in harness/virtual/protocol.py. */
typedef enum { CHECK, BUILD, COMPILE, EXECUTE, RELEASE, AWAIT } Request;

uint32_t new_id(void);
void *duplicate(const void *bytes, size_t size);
void begin(Request request, uint32_t fields);
void put_array(uint32_t count);
void put_int(int64_t value);
void put_bool(bool value);
void put_float(float value);
void put_bytes(const void *bytes, size_t size);
void put_ints(const uint32_t *values, uint32_t count);

/* One of these three ends a request. The last two save waiting for the service, which is slow. */

/* Returns the driver's status. If that is OK and `answer` is given, the caller frees *answer. */
int call(void **answer);
/* For a request whose status depends on nothing but its bytes: one that was OK lately is not sent again. */
int call_unless_known(void);
/* For a request that gets no reply. It travels with the next call. */
void post(void);

void release(uint32_t id);
