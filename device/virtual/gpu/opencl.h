/* The OpenCL functions that libOpenCL.so replaces. It depends on the host's libOpenCL.so.1, where TFLite's dlsym finds
 * all the others. */
#pragma once

#include <dlfcn.h>
#include <stddef.h>
#include <stdint.h>

/* The host's own function of that name. */
#define HOST(name) ((__typeof__(&name))dlsym(dlopen("libOpenCL.so.1", RTLD_LAZY), #name))

enum { CL_SUCCESS = 0, CL_DEVICE_NOT_FOUND = -1, CL_INVALID_VALUE = -30 };

int clGetPlatformIDs(uint32_t room, void **platforms, uint32_t *count);
int clGetDeviceIDs(void *platform, uint64_t type, uint32_t room, void **devices, uint32_t *count);
int clGetDeviceInfo(void *device, uint32_t key, size_t room, void *value, size_t *size);
