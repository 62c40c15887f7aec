// Linked with each Halide pipeline. It gives Halide our context, queue and buffers in place of its own,
// behind an interface that stays the same when Halide's structures change. runtime/halide.py calls it.
#include <dlfcn.h>
#include <pthread.h>
#include <stdio.h>

#include "HalideRuntimeOpenCL.h"
#include "pipeline.h"

#define MAX_DIMENSIONS 8

struct call {
    void *opencl;  // the library that has the OpenCL functions
    void *context, *queue;
    char error[2048];
};

struct argument {
    void *data;  // a cl_mem, or the address of a scalar
    int32_t dimensions, shape[MAX_DIMENSIONS];  // as NumPy has it: the last axis is Halide's first
};

static void *opencl;
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;

// These four replace weak symbols of Halide's runtime. At exit it calls them with no `call`.

void *halide_opencl_get_symbol(void *call, const char *name) { return dlsym(opencl, name); }

int halide_acquire_cl_context(struct call *call, void **context, void **queue, bool create) {
    pthread_mutex_lock(&lock);
    *context = call ? call->context : NULL;
    *queue = call ? call->queue : NULL;
    return 0;
}

int halide_release_cl_context(void *call) { return pthread_mutex_unlock(&lock); }

void halide_error(void *user_context, const char *message) {
    struct call *call = user_context;
    if (call && !call->error[0]) snprintf(call->error, sizeof call->error, "%s", message);
}

// The name of an argument, or NULL past the last. Halide's first is the user context, which we hide.
const char *accel_describe(int position, int *is_buffer, int *type_code, int *bits) {
    if (position + 1 >= pipeline_metadata()->num_arguments) return NULL;
    const struct halide_filter_argument_t *declared = &pipeline_metadata()->arguments[position + 1];
    *is_buffer = declared->kind != halide_argument_kind_input_scalar;
    *type_code = declared->type.code;
    *bits = declared->type.bits;
    return declared->name;
}

// With no arguments this is a query of bounds, which runs nothing but has the driver compile.
int accel_run(struct call *call, const struct argument *arguments) {
    const struct halide_filter_metadata_t *metadata = pipeline_metadata();
    const int count = metadata->num_arguments;
    struct halide_buffer_t buffers[count];
    struct halide_dimension_t dimensions[count][MAX_DIMENSIONS];
    void *values[count];
    int64_t zero = 0;
    int status = 0;
    opencl = call->opencl;
    values[0] = &call;
    for (int i = 1; i < count; i++) {
        const struct halide_filter_argument_t *declared = &metadata->arguments[i];
        struct argument nothing = {&zero, declared->dimensions};
        const struct argument *given = arguments ? &arguments[i - 1] : &nothing;
        buffers[i] = (struct halide_buffer_t){.type = declared->type, .dim = dimensions[i]};
        values[i] = given->data;
        if (declared->kind == halide_argument_kind_input_scalar) continue;
        values[i] = &buffers[i];
        for (int d = 0, stride = 1; d < given->dimensions && d < MAX_DIMENSIONS; d++) {
            const int extent = given->shape[given->dimensions - 1 - d];
            dimensions[i][buffers[i].dimensions++] = (struct halide_dimension_t){0, extent, stride};
            stride *= extent;
        }
        if (arguments && !status) status = halide_opencl_wrap_cl_mem(call, &buffers[i], (uintptr_t)given->data);
    }
    if (!status) status = pipeline_argv(values);
    for (int i = 1; i < count; i++)
        if (buffers[i].device) halide_opencl_detach_cl_mem(call, &buffers[i]);
    return status;
}

void accel_release(struct call *call) { halide_device_release(call, halide_opencl_device_interface()); }
