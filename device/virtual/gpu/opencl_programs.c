/* Keeps compiled programs from one case to the next. TFLite builds its three or more anew for each model, and even a
 * hit in PoCL's own cache costs 30 ms a program. A program belongs to a context, so all models share one. */
#include "opencl.h"

#include <stdlib.h>
#include <string.h>

#define KEPT_PROGRAMS 128

int clRetainContext(void *context);
int clRetainProgram(void *program);
int clReleaseProgram(void *program);

static struct kept {
    void *program;
    char *source;
    char *options; /* NULL until it has been built. */
    unsigned long last_use;
} kept[KEPT_PROGRAMS];

void *clCreateContext(const void *properties, uint32_t count, void **devices, void *notify, void *data, int *error) {
    static void *context;
    if (!context) context = HOST(clCreateContext)(properties, count, devices, notify, data, error);
    if (!context) return NULL;
    HOST(clRetainContext)(context);
    if (error) *error = CL_SUCCESS;
    return context;
}

/* The entry with this source, or else the one that was used longest ago, emptied. */
static struct kept *entry_for(const char *source) {
    struct kept *oldest = kept;
    for (struct kept *entry = kept; entry < kept + KEPT_PROGRAMS; entry++) {
        if (entry->program && !strcmp(entry->source, source)) return entry;
        if (entry->last_use < oldest->last_use) oldest = entry;
    }
    if (oldest->program) HOST(clReleaseProgram)(oldest->program);
    free(oldest->source);
    free(oldest->options);
    *oldest = (struct kept){.source = strdup(source)};
    return oldest;
}

void *clCreateProgramWithSource(void *context, uint32_t count, const char **sources, const size_t *sizes, int *error) {
    static unsigned long uses;
    if (count != 1 || sizes) return HOST(clCreateProgramWithSource)(context, count, sources, sizes, error);
    struct kept *entry = entry_for(*sources);
    if (!entry->program) entry->program = HOST(clCreateProgramWithSource)(context, 1, sources, NULL, error);
    if (!entry->program) return NULL;
    entry->last_use = ++uses;
    HOST(clRetainProgram)(entry->program);
    if (error) *error = CL_SUCCESS;
    return entry->program;
}

int clBuildProgram(void *program, uint32_t count, void **devices, const char *options, void *notify, void *data) {
    struct kept *entry = kept;
    while (entry < kept + KEPT_PROGRAMS && entry->program != program) entry++;
    if (entry == kept + KEPT_PROGRAMS || !options || notify)
        return HOST(clBuildProgram)(program, count, devices, options, notify, data);
    if (entry->options && !strcmp(entry->options, options)) return CL_SUCCESS;
    int status = HOST(clBuildProgram)(program, count, devices, options, NULL, NULL);
    free(entry->options);
    entry->options = status == CL_SUCCESS ? strdup(options) : NULL;
    return status;
}
