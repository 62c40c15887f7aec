// A stand-in for libcuda, for machines with no GPU. It has one Orin, whose memory is the heap.
// It runs no PTX: every kernel adds its int to each of the grid's ints, as `add` in the tests does.
// It does hold the caller to the real driver's rules about contexts, versions and sticky errors.

#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

int init_status, ruined, live_allocations, launches, graph_launches;
uintptr_t last_waiting_stream;
static _Thread_local int depth;

#define IN_CONTEXT if (!depth) return 201; if (ruined) return ruined
#define SUCCEEDS(name) int name() { IN_CONTEXT; return 0; }
#define CREATES(name) int name(void **handle) { IN_CONTEXT; *handle = malloc(1); return 0; }

int cuInit() { return init_status; }
int cuDriverGetVersion(int *version) { *version = 12060; return 0; }
int cuDeviceGetCount(int *count) { *count = 1; return 0; }
int cuDeviceGet(int *device) { *device = 0; return 0; }
int cuDeviceGetName(char *name) { strcpy(name, "Orin"); return 0; }
int cuDeviceGetUuid(char *uuid) { memset(uuid, 7, 16); return 0; }
int cuDeviceTotalMem_v2(size_t *bytes) { *bytes = 1ul << 32; return 0; }
int cuDeviceGetAttribute(int *value, int which) {
    static const int values[80] = {[1] = 1024, [8] = 49152, [16] = 16, [18] = 1, [75] = 8, [76] = 7};
    *value = values[which];
    return 0;
}
int cuGetErrorName(int status, const char **name) {
    *name = status == 2 ? "CUDA_ERROR_OUT_OF_MEMORY" : status == 700 ? "CUDA_ERROR_ILLEGAL_ADDRESS" : NULL;
    return 0;
}
int cuDevicePrimaryCtxRetain(void **context) { *context = &depth; return 0; }
int cuCtxPushCurrent_v2() { depth++; return 0; }
int cuCtxPopCurrent_v2() { depth--; return 0; }
int context_depth() { return depth; }

CREATES(cuStreamCreate) CREATES(cuModuleGetFunction)
SUCCEEDS(cuStreamDestroy_v2) SUCCEEDS(cuStreamSynchronize) SUCCEEDS(cuCtxSynchronize) SUCCEEDS(cuModuleUnload)
SUCCEEDS(cuEventSynchronize)
SUCCEEDS(cuMemHostRegister_v2) SUCCEEDS(cuMemHostUnregister) SUCCEEDS(cuGraphDestroy) SUCCEEDS(cuGraphExecDestroy)
// A kernel's fault shows only after the calls that follow its launch.
int cuEventCreate(char **event) { *event = calloc(1, 1); return depth ? 0 : 201; }
int cuEventRecord(char *destroyed) { return *destroyed ? 709 : depth ? 0 : 201; }
int cuEventDestroy_v2(char *destroyed) { *destroyed = 1; return 0; }
int cuEventQuery() { return ruined; }
int cuStreamWaitEvent(uintptr_t stream) { IN_CONTEXT; last_waiting_stream = stream; return 0; }
int cuFuncGetAttribute(int *threads) { IN_CONTEXT; *threads = 512; return 0; }

int cuMemAlloc_v2(void **pointer, size_t bytes) {
    IN_CONTEXT;
    if (bytes > 1 << 30) return 2;
    live_allocations++;
    return posix_memalign(pointer, 256, bytes);
}
int cuMemHostAlloc(void **pointer, size_t bytes) { return cuMemAlloc_v2(pointer, bytes); }
int cuMemFree_v2(void *pointer) { IN_CONTEXT; live_allocations--; free(pointer); return 0; }
int cuMemFreeHost(void *pointer) { return cuMemFree_v2(pointer); }
int cuMemHostGetDevicePointer_v2(void **mapped, void *pointer) { IN_CONTEXT; *mapped = pointer; return 0; }
int cuMemcpyAsync(void *to, void *from, size_t bytes) { IN_CONTEXT; memcpy(to, from, bytes); return 0; }
int cuMemsetD8Async(void *to, int value, size_t bytes) { IN_CONTEXT; memset(to, value, bytes); return 0; }

int cuModuleLoadDataEx(void **module, const char *ptx) {
    IN_CONTEXT;
    float version;
    int target;
    if (sscanf(ptx, ".version %f .target sm_%d", &version, &target) != 2) return 218;
    *module = malloc(1);
    return version > 8.55 ? 222 : target > 87 ? 218 : 0;
}

typedef struct { int *values, addend; size_t count, zeros; } Node;
typedef struct { Node nodes[16]; int length; } Graph;
typedef struct { void *function; unsigned grid[3], block[3], shared; void **parameters; } Launch;

static Node node_of(const Launch *launch) {
    return (Node){*(int **)launch->parameters[0], *(int *)launch->parameters[1], launch->grid[0] * launch->block[0]};
}
static void run(Node node) {
    if (!node.values) ruined = 700;
    else memset(node.values, 0, node.zeros);
    for (size_t i = 0; i < node.count && !ruined; i++) node.values[i] += node.addend;
}
int cuLaunchKernel(void *function, unsigned gx, unsigned gy, unsigned gz, unsigned bx, unsigned by, unsigned bz,
                   unsigned shared, void *stream, void **parameters) {
    IN_CONTEXT;
    if (bx * by * bz > 512) return 701;
    launches++;
    run(node_of(&(Launch){function, {gx, gy, gz}, {bx, by, bz}, shared, parameters}));
    return 0;
}
int cuGraphCreate(Graph **graph) { IN_CONTEXT; *graph = calloc(1, sizeof(Graph)); return 0; }
int cuGraphAddKernelNode(Node **node, Graph *graph, Node **after, size_t count, const Launch *launch) {
    if (graph->length && (count != 1 || *after != &graph->nodes[graph->length - 1])) return 1;
    *(*node = &graph->nodes[graph->length++]) = node_of(launch);
    return 0;
}
int cuGraphAddMemsetNode(Node **node, Graph *graph, void *after, size_t count, const size_t *fill) {
    *(*node = &graph->nodes[graph->length++]) = (Node){.values = (int *)fill[0], .zeros = fill[3]};
    return 0;
}
int cuGraphInstantiateWithFlags(Graph **ready, Graph *graph) { *ready = graph; return 0; }
int cuGraphLaunch(const Graph *graph) {
    IN_CONTEXT;
    graph_launches++;
    for (int i = 0; i < graph->length; i++) run(graph->nodes[i]);
    return 0;
}

// For a program that cannot read the counters.
__attribute__((destructor)) static void report(void) {
    if (getenv("STAND_IN_REPORTS")) printf("%d launches, %d graphs\n", launches, graph_launches);
}
