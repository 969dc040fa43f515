/* The accelerators. What a profile says about them arrives in the environment. */
#include "nnapi.h"

#include <inttypes.h>
#include <stdio.h>

enum { MAX_DEVICES = 8 };

static Device known[MAX_DEVICES];
static uint32_t known_count;

static const char *setting(const char *name) {
    const char *value = getenv(name);
    return value ? value : "";
}

/* Profile.environment in harness/virtual/profile.py writes a name, a type and a feature level for each. */
__attribute__((constructor)) static void read_devices(void) {
    const char *rest = setting("NNAPI_VIRTUAL_DEVICES");
    for (int length; known_count < MAX_DEVICES; known_count++, rest += length) {
        Device *device = &known[known_count];
        if (sscanf(rest, "%40s %" SCNd32 " %" SCNd64 "%n", device->name, &device->kind, &device->level, &length) != 3)
            return;
        device->bit = 1 << known_count;
    }
}

uint8_t device_bits(const Device *const *devices, uint32_t count) {
    uint8_t bits = 0;
    for (uint32_t i = 0; i < count; i++) bits |= devices[i]->bit;
    return bits;
}

API int64_t ANeuralNetworks_getRuntimeFeatureLevel(void) { return atoll(setting("NNAPI_VIRTUAL_RUNTIME_LEVEL")); }

API int ANeuralNetworks_getDeviceCount(uint32_t *count) {
    /* Before Android 10 this function does not exist, and no accelerator can be named. */
    *count = ANeuralNetworks_getRuntimeFeatureLevel() >= 29 ? known_count : 0;
    return OK;
}

API int ANeuralNetworks_getDevice(uint32_t index, const Device **device) {
    REQUIRE(index < known_count, BAD_DATA, "no such device");
    *device = &known[index];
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
    *level = device->level;
    return OK;
}

API int ANeuralNetworksDevice_wait(const Device *device) {
    begin(AWAIT, 1);
    put_int(device->bit);
    return call(NULL);
}
