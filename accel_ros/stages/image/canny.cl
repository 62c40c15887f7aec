// Canny's hysteresis: a weak pixel is an edge if a chain of weak pixels joins it to a seed.
// However long the chains are, a CPU takes two launches and a GPU three.

#define INLINE static inline __attribute__((always_inline))

#include "../forest.h"

// canny.py writes these marks. Strong pixels and seeds have the bit SURE, and only seeds have the bit SEED.
enum { WEAK = 1, SEED = 2, SURE = 0x80 };

// Whether two pixels whose indices are those of neighbours are not at opposite ends of their rows.
INLINE bool has_neighbour(int pixel, int dx, int width) {
    return (uint)(pixel % width + dx) < width;
}

// Follows the chains that start at `pixel`, among the pixels from `start` to `end`. Each is stacked at most once.
INLINE void flood(global const uchar *marks, int width, int start, int end, global int *stack, global uchar *edges,
                  int pixel) {
    for (int depth = 0;; pixel = stack[--depth]) {
#pragma unroll
        for (int n = 0; n < 9; n++) {
            const int dx = n % 3 - 1, next = pixel + (n / 3 - 1) * width + dx;
            if (n != 4 && next >= start && next < end && (marks[next] & ~edges[next] & WEAK) &&
                has_neighbour(pixel, dx, width)) {
                edges[next] = 255;
                stack[depth++] = next;
            }
        }
        if (!depth)
            return;
    }
}

// For CPUs. A work-item follows the chains inside its own band of rows.
kernel void flood_band(global const uchar *restrict marks, int width, int height, int bands,
                       global int *restrict stack, global uchar *restrict edges) {
    const int band = get_global_id(0);
    const int start = height * band / bands * width, end = height * (band + 1) / bands * width;
    for (int pixel = start; pixel < end; pixel++) edges[pixel] = marks[pixel] & SURE ? 255 : 0;

    for (int first = start & -8; first < end; first += 8) {
        if (first + 8 <= end && !(*(global const ulong *)(marks + first) & SEED * 0x0101010101010101ul))
            continue;
        for (int pixel = first; pixel < first + 8; pixel++)
            if (pixel >= start && pixel < end && marks[pixel] & SEED)
                flood(marks, width, start, end, stack + start, edges, pixel);
    }
}

// Then one work-item follows the chains that have reached the border between two bands, wherever they lead.
kernel void flood_seams(global const uchar *restrict marks, int width, int height, int bands,
                        global int *restrict stack, global uchar *restrict edges) {
    for (int band = 1; band < bands; band++) {
        const int seam = height * band / bands * width;
        for (int pixel = seam - width; pixel < seam + width; pixel++)
            if (marks[pixel] & edges[pixel] & (WEAK | SEED))
                flood(marks, width, 0, width * height, stack, edges, pixel);
    }
}

// For GPUs, with a work-item for each pixel. A weak pixel is the node after its index in a union-find forest.
// Node 0 stands for all the seeds, and is the root of whatever joins it.
kernel void plant(global const uchar *marks, int pixels, global int *parents) {
    const int pixel = get_global_id(0);
    if (pixel == 0)
        parents[0] = 0;
    if (pixel < pixels && marks[pixel] == WEAK)
        parents[pixel + 1] = pixel + 1;
}

kernel void join(global const uchar *marks, int width, int pixels, global int *parents) {
    const int pixel = get_global_id(0);
    if (pixel >= pixels || marks[pixel] != WEAK)
        return;
    for (int n = 0; n < 9; n++) {
        const int dx = n % 3 - 1, next = pixel + (n / 3 - 1) * width + dx;
        if (next < 0 || next >= pixels || !has_neighbour(pixel, dx, width))
            continue;
        if (marks[next] & SEED)
            unite(parents, pixel + 1, 0);
        else if (marks[next] == WEAK && next < pixel)
            unite(parents, pixel + 1, next + 1);
    }
}

kernel void write_edges(global const uchar *marks, int pixels, global int *parents, global uchar *edges) {
    const int pixel = get_global_id(0);
    if (pixel < pixels)
        edges[pixel] = marks[pixel] & SURE || (marks[pixel] == WEAK && root_of(parents, pixel + 1) == 0) ? 255 : 0;
}
