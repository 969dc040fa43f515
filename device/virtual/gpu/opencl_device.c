/* Gives TFLite's GPU delegate one device of the host's OpenCL: a GPU if there is one, and else a CPU. */
#include "opencl.h"

#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define MAX_PLATFORMS 16

enum { CL_DEVICE_TYPE_CPU = 2, CL_DEVICE_TYPE_GPU = 4 };
enum { CL_DEVICE_NAME = 0x102b, CL_DEVICE_VENDOR, CL_DRIVER_VERSION, CL_DEVICE_EXTENSIONS = 0x1030 };
enum { CL_DEVICE_OPENCL_C_VERSION = 0x103d };

static void *platform, *device;
static bool is_cpu;

static bool find_device(uint64_t type) {
    void *platforms[MAX_PLATFORMS];
    uint32_t count = 0;
    if (HOST(clGetPlatformIDs)(MAX_PLATFORMS, platforms, &count) != CL_SUCCESS) return false;
    for (uint32_t index = 0; index < count && index < MAX_PLATFORMS; index++) {
        platform = platforms[index];
        if (HOST(clGetDeviceIDs)(platform, type, 1, &device, NULL) == CL_SUCCESS) return true;
    }
    device = NULL;
    return false;
}

static bool choose_device(void) {
    if (device) return true;
    /* Else PoCL compiles each kernel again for each size of work group. */
    setenv("POCL_WORK_GROUP_SPECIALIZATION", "0", 0);
    if (find_device(CL_DEVICE_TYPE_GPU)) return true;
    is_cpu = true;
    return find_device(CL_DEVICE_TYPE_CPU);
}

static int give_one(void *chosen, uint32_t room, void **all, uint32_t *count) {
    if (room && all) *all = chosen;
    if (count) *count = 1;
    return CL_SUCCESS;
}

int clGetPlatformIDs(uint32_t room, void **platforms, uint32_t *count) {
    return choose_device() ? give_one(platform, room, platforms, count) : CL_DEVICE_NOT_FOUND;
}

int clGetDeviceIDs(void *of, uint64_t type, uint32_t room, void **devices, uint32_t *count) {
    return choose_device() ? give_one(device, room, devices, count) : CL_DEVICE_NOT_FOUND;
}

/* TFLite picks kernels by the vendor that these three name, and would take "AMD EPYC" for a Radeon. */
static const char *neutral_text(uint32_t key) {
    switch (key) {
    case CL_DEVICE_NAME: return "CPU";
    case CL_DEVICE_VENDOR: return "unknown";
    case CL_DEVICE_OPENCL_C_VERSION: return "OpenCL C 1.2 ";
    default: return NULL;
    }
}

int clGetDeviceInfo(void *of, uint32_t key, size_t room, void *value, size_t *size) {
    if (!choose_device()) return CL_DEVICE_NOT_FOUND;
    const char *text = is_cpu ? neutral_text(key) : NULL;
    if (!text) return HOST(clGetDeviceInfo)(of, key, room, value, size);
    if (value && room <= strlen(text)) return CL_INVALID_VALUE;
    if (value) strcpy(value, text);
    if (size) *size = strlen(text) + 1;
    return CL_SUCCESS;
}

/* For the host: the device's true name, or NULL if there is none. */
const char *describe_device(void) {
    static char name[256], version[256], extensions[1 << 14], description[600];
    if (!choose_device()) return NULL;
    HOST(clGetDeviceInfo)(device, CL_DEVICE_NAME, sizeof name, name, NULL);
    HOST(clGetDeviceInfo)(device, CL_DRIVER_VERSION, sizeof version, version, NULL);
    HOST(clGetDeviceInfo)(device, CL_DEVICE_EXTENSIONS, sizeof extensions, extensions, NULL);
    snprintf(description, sizeof description, "OpenCL %s on the host's %s, %s%s", version, is_cpu ? "CPU" : "GPU", name,
             strstr(extensions, "cl_khr_fp16") ? "" : ", without fp16");
    return description;
}
