// Tensor layers for GPUs. A work-item of a convolution sums a tile of pixels and channels. One image
// has too few tiles to fill a large GPU, so the work-group also splits each sum into slices.

#define LANES 4
#define RUN 1
#include "layer.h"
#include "product.h"
#include "window.h"

#define ITEMS 128  // in a work-group, at most
#define ROWS 4     // pixels in a tile

// Dimension 0 shares out the vectors of channels, dimension 1 the tiles of pixels, and dimension 2 the
// slices. `partial` has ROWS vectors for each work-item.
INLINE void convolve_tile(bool native, PARAMETERS, local words *partial) {
    const int pixel = get_global_id(1) * ROWS, channel = get_global_id(0) * LANES;
    const int slice = get_local_id(2), slices = get_local_size(2);
    const int depth = depth_of(layer), pitch = layer->source.pitch / PER_WORD;
    const int height = layer->height, width = layer->width, window_width = layer->window_width;
    const bool idle = pixel >= layer->pixels || channel >= layer->channels;
    const int window_height = idle ? 0 : layer->window_height;  // it must still reach the barrier
    global const word *group = (global const word *)source + channel / layer->group_outputs * depth;
    global const words *filter = filters_of(layer, filters, channel, depth);

    int top[ROWS], left[ROWS];
    words sums[ROWS];
    EACH(r, ROWS) {
        const int own = min(pixel + r, layer->pixels - 1);
        top[r] = own / layer->columns * layer->stride_y - layer->top;
        left[r] = own % layer->columns * layer->stride_x - layer->left;
        sums[r] = 0;
    }

    global const words *weights = WEIGHTS(filter);
    for (int row = 0; row < window_height; row++)
        for (int column = 0; column < window_width; column++, weights += depth * FILTER_ROW) {
            global const word *runs[ROWS];
            EACH(r, ROWS) {
                const uint y = top[r] + row * layer->dilation_y, x = left[r] + column * layer->dilation_x;
                runs[r] = y < height && x < width ? group + (y * width + x) * pitch : blank;
            }
            if (depth % 4 == 0) {
#pragma unroll 2
                for (int k = 4 * slice; k < depth; k += 4 * slices) {
                    words four[4];
                    EACH(i, 4) four[i] = weights[(k + i) * FILTER_ROW];
                    EACH(r, ROWS) {
                        const words values = *(global const words *)(runs[r] + k);
                        sums[r] = accumulate(native, sums[r], values.s0, four[0]);
                        sums[r] = accumulate(native, sums[r], values.s1, four[1]);
                        sums[r] = accumulate(native, sums[r], values.s2, four[2]);
                        sums[r] = accumulate(native, sums[r], values.s3, four[3]);
                    }
                }
            } else {
                for (int k = slice; k < depth; k += slices)
                    EACH(r, ROWS) sums[r] = accumulate(native, sums[r], runs[r][k], weights[k * FILTER_ROW]);
            }
        }

    const int tiles = get_local_size(0) * get_local_size(1);
    partial += get_local_id(1) * get_local_size(0) + get_local_id(0);
    EACH(r, ROWS) partial[(slice * ROWS + r) * tiles] = sums[r];
    barrier(CLK_LOCAL_MEM_FENCE);
    for (int r = slice; !idle && r < ROWS && pixel + r < layer->pixels; r += slices) {
        words sum = BIAS(filter);
        for (int other = 0; other < slices; other++) sum += partial[(other * ROWS + r) * tiles];
        finish(layer, addend, result, scaled(sum, filter), pixel + r, channel);
    }
}

kernel void convolve(PARAMETERS) {
    local words partial[ITEMS * ROWS];
    convolve_tile(false, ARGUMENTS, partial);
}
#ifdef NATIVE
kernel void NATIVE(PARAMETERS) {
    local words partial[ITEMS * ROWS];
    convolve_tile(true, ARGUMENTS, partial);
}
#endif
