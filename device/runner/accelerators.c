#include "accelerators.h"

#define MAX_WATCHED 32

enum { NNAPI_ADD = 0 };
enum { NNAPI_INT32 = 1, NNAPI_TENSOR_FLOAT32 = 3, NNAPI_TENSOR_QUANT8_ASYMM = 5 };

struct operand_type {
  int32_t type;
  uint32_t rank;
  const uint32_t *shape;
  float scale;
  int32_t zero_point;
};

/* Any of these is NULL on a release that is too old to have it. */
#define NNAPI_FUNCTIONS(F)                                                                                 \
  F(int, _getDeviceCount, uint32_t *)                                                                      \
  F(int, _getDevice, uint32_t, const void **)                                                              \
  F(int, Device_getName, const void *, const char **)                                                      \
  F(int, Device_getVersion, const void *, const char **)                                                   \
  F(int, Device_getType, const void *, int32_t *)                                                          \
  F(int, Device_getFeatureLevel, const void *, int64_t *)                                                  \
  F(int, Device_wait, const void *)                                                                        \
  F(int, Model_create, void **)                                                                            \
  F(int, Model_addOperand, void *, const struct operand_type *)                                            \
  F(int, Model_setOperandValue, void *, int32_t, const void *, size_t)                                     \
  F(int, Model_addOperation, void *, int32_t, uint32_t, const uint32_t *, uint32_t, const uint32_t *)      \
  F(int, Model_identifyInputsAndOutputs, void *, uint32_t, const uint32_t *, uint32_t, const uint32_t *)   \
  F(int, Model_finish, void *)                                                                             \
  F(int, Model_getSupportedOperationsForDevices, const void *, const void *const *, uint32_t, bool *)      \
  F(void, Model_free, void *)

static struct {
#define DECLARE(result, name, ...) result (*name)(__VA_ARGS__);
  NNAPI_FUNCTIONS(DECLARE)
} nnapi;

static struct {
  bool asked, took_add;
} watched[MAX_WATCHED];

bool load_nnapi(void) {
  void *library = dlopen("libneuralnetworks.so", RTLD_LAZY);
  if (!library) return false;
#define LOAD(result, name, ...) nnapi.name = dlsym(library, "ANeuralNetworks" #name);
  NNAPI_FUNCTIONS(LOAD)
  return true;
}

/* NULL past the last one. */
static const void *device_at(uint32_t index) {
  uint32_t count = 0;
  const void *device;
  if (!nnapi._getDeviceCount || nnapi._getDeviceCount(&count) || index >= count) return NULL;
  return nnapi._getDevice(index, &device) ? NULL : device;
}

bool get_accelerator(uint32_t index, struct accelerator *accelerator) {
  const void *device = device_at(index);
  if (!device) return false;
  *accelerator = (struct accelerator){.name = "", .version = ""};
  nnapi.Device_getName(device, &accelerator->name);
  nnapi.Device_getVersion(device, &accelerator->version);
  nnapi.Device_getType(device, &accelerator->type);
  nnapi.Device_getFeatureLevel(device, &accelerator->feature_level);
  return true;
}

static bool takes_add_of(const void *device, int32_t type, float scale) {
  static const uint32_t SHAPE[] = {1, 2, 2, 1}, INPUTS[] = {0, 1, 2}, OUTPUT = 3;
  static const int32_t NO_ACTIVATION = 0;
  struct operand_type tensor = {.type = type, .rank = 4, .shape = SHAPE, .scale = scale};
  struct operand_type activation = {.type = NNAPI_INT32};
  void *model;
  if (nnapi.Model_create(&model)) return false;
  nnapi.Model_addOperand(model, &tensor);
  nnapi.Model_addOperand(model, &tensor);
  nnapi.Model_addOperand(model, &activation);
  nnapi.Model_addOperand(model, &tensor);
  nnapi.Model_setOperandValue(model, INPUTS[2], &NO_ACTIVATION, sizeof NO_ACTIVATION);
  nnapi.Model_addOperation(model, NNAPI_ADD, 3, INPUTS, 1, &OUTPUT);
  nnapi.Model_identifyInputsAndOutputs(model, 2, INPUTS, 1, &OUTPUT);
  bool supported = false;
  if (!nnapi.Model_finish(model)) nnapi.Model_getSupportedOperationsForDevices(model, &device, 1, &supported);
  nnapi.Model_free(model);
  return supported;
}

/* NNAPI passes this question on to the driver each time, and does not wait for one that is restarting. */
static bool takes_add(const void *device) {
  return takes_add_of(device, NNAPI_TENSOR_FLOAT32, 0) || takes_add_of(device, NNAPI_TENSOR_QUANT8_ASYMM, 0.5f);
}

static bool is_meant(const void *device, const char *name) {
  const char *own = "";
  nnapi.Device_getName(device, &own);
  return !*name || !strcmp(own, name);
}

void watch_accelerator(const char *name) {
  const void *device;
  for (uint32_t index = 0; index < MAX_WATCHED && (device = device_at(index)); index++) {
    if (watched[index].asked || !is_meant(device, name)) continue;
    watched[index].asked = true;
    watched[index].took_add = takes_add(device);
  }
}

bool accelerator_is_alive(const char *name) {
  const void *device;
  for (uint32_t index = 0; index < MAX_WATCHED && (device = device_at(index)); index++) {
    if (!is_meant(device, name)) continue;
    /* Device_wait hides a death, as it succeeds once the driver is back. But it spares the next cases. */
    bool alive = watched[index].took_add ? takes_add(device) : !nnapi.Device_wait || !nnapi.Device_wait(device);
    if (!alive) return false;
  }
  return true;
}
