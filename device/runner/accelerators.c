#include "accelerators.h"

enum { ANEURALNETWORKS_DEAD_OBJECT = 14 };

static void *library;

bool load_nnapi(void) { return (library = dlopen("libneuralnetworks.so", RTLD_LAZY)) != NULL; }

static void ask(const char *function, const void *device, void *answer) {
  int (*get)(const void *, void *) = dlsym(library, function);
  if (get) get(device, answer);
}

bool get_accelerator(uint32_t index, struct accelerator *accelerator) {
  if (!library) return false;
  int (*get_count)(uint32_t *) = dlsym(library, "ANeuralNetworks_getDeviceCount");
  int (*get_device)(uint32_t, const void **) = dlsym(library, "ANeuralNetworks_getDevice");
  uint32_t count = 0;
  const void *device;
  if (!get_count || !get_device || get_count(&count) || index >= count || get_device(index, &device)) return false;
  *accelerator = (struct accelerator){.name = "", .version = "", .device = device};
  ask("ANeuralNetworksDevice_getName", device, &accelerator->name);
  ask("ANeuralNetworksDevice_getVersion", device, &accelerator->version);
  ask("ANeuralNetworksDevice_getType", device, &accelerator->type);
  ask("ANeuralNetworksDevice_getFeatureLevel", device, &accelerator->feature_level);
  return true;
}

bool accelerator_is_alive(const char *name) {
  int (*wait_for)(const void *) = library ? dlsym(library, "ANeuralNetworksDevice_wait") : NULL;
  struct accelerator accelerator;
  for (uint32_t index = 0; wait_for && get_accelerator(index, &accelerator); index++)
    if (!strcmp(accelerator.name, name)) return wait_for(accelerator.device) != ANEURALNETWORKS_DEAD_OBJECT;
  return true;
}
