/* The two accelerators. What a profile says about them arrives in the environment. */
#include "nnapi.h"

enum { KIND_CPU = 2, KIND_ACCELERATOR = 4 };

/* In the order of Accelerator in harness/virtual/profile.py. */
static const Device DEVICES[] = {{"virtual-npu", KIND_ACCELERATOR, 1}, {"nnapi-reference", KIND_CPU, 2}};

static const char *setting(const char *name) {
    const char *value = getenv(name);
    return value ? value : "";
}

uint8_t device_bits(const Device *const *devices, uint32_t count) {
    uint8_t bits = 0;
    for (uint32_t i = 0; i < count; i++) bits |= devices[i]->bit;
    return bits;
}

API int64_t ANeuralNetworks_getRuntimeFeatureLevel(void) { return atoll(setting("NNAPI_VIRTUAL_RUNTIME_LEVEL")); }

API int ANeuralNetworks_getDeviceCount(uint32_t *count) {
    /* Before Android 10 this function does not exist, and no accelerator can be named. */
    *count = ANeuralNetworks_getRuntimeFeatureLevel() >= 29 ? sizeof DEVICES / sizeof *DEVICES : 0;
    return OK;
}

API int ANeuralNetworks_getDevice(uint32_t index, const Device **device) {
    REQUIRE(index < sizeof DEVICES / sizeof *DEVICES, BAD_DATA, "no such device");
    *device = &DEVICES[index];
    return OK;
}

API int ANeuralNetworksDevice_getName(const Device *device, const char **name) {
    *name = device->name;
    return OK;
}

API int ANeuralNetworksDevice_getType(const Device *device, int32_t *kind) {
    *kind = device->kind;
    return OK;
}

API int ANeuralNetworksDevice_getVersion(const Device *device, const char **version) {
    *version = setting("NNAPI_VIRTUAL_VERSION");
    return OK;
}

API int ANeuralNetworksDevice_getFeatureLevel(const Device *device, int64_t *level) {
    *level = atoll(setting(device->kind == KIND_CPU ? "NNAPI_VIRTUAL_RUNTIME_LEVEL" : "NNAPI_VIRTUAL_LEVEL"));
    return OK;
}

API int ANeuralNetworksDevice_wait(const Device *device) {
    begin(AWAIT, 1);
    put_int(device->bit);
    return call(NULL);
}
