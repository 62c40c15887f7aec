// For CPUs: copies the positions of some points into an array for each axis. A compiler makes vectors of a
// loop over those arrays, which it cannot do for fields at any offset.

#pragma clang diagnostic ignored "-Wpass-failed" // a GPU's compiler makes no such vectors

#define BATCH 128 // points
// One plain loop of vectors. Checks of overlap and further copies would only cost the compiler time.
#define IN_VECTORS _Pragma("clang loop vectorize(assume_safety) interleave_count(1)")

typedef struct __attribute__((aligned(32))) {
    float x[BATCH + 8], y[BATCH + 8], z[BATCH + 8]; // with room to mark the end
} Batch;

typedef float16 FourPoints __attribute__((aligned(1)));

// Asks for 128 bytes, or eight usual points, that a loop will soon reach.
static inline void prefetch_ahead(global const uchar *point) {
#ifdef ON_A_CPU
    __builtin_prefetch((const void *)(size_t)(point + 2048));
    __builtin_prefetch((const void *)(size_t)(point + 2048 + 64));
#endif
}

static inline void read_batch(global const uchar *point, int4 layout, int size, Batch *batch) {
    int n = 0;
    if (layout.x == 0 && layout.y == 4 && layout.z == 8 && layout.w == 16) { // the usual layout
        for (; n + 8 <= size; n += 8, point += 8 * 16) {
            prefetch_ahead(point);
            float16 a = ((global const FourPoints *)point)[0], b = ((global const FourPoints *)point)[1];
            *(float8 *)(batch->x + n) = (float8)(a.s048c, b.s048c);
            *(float8 *)(batch->y + n) = (float8)(a.s159d, b.s159d);
            *(float8 *)(batch->z + n) = (float8)(a.s26ae, b.s26ae);
        }
    }
#pragma clang loop vectorize(disable)
    for (; n < size; n++, point += layout.w) {
        batch->x[n] = float_at(point + layout.x);
        batch->y[n] = float_at(point + layout.y);
        batch->z[n] = float_at(point + layout.z);
    }
}

static inline float3 position_in(const Batch *batch, int n) { return (float3)(batch->x[n], batch->y[n], batch->z[n]); }
