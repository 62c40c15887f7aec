// Tensor layers for CPUs. A convolution keeps a tile of pixels and channels in vector registers, and
// streams the filters past it.

#define LANES 16
#define RUN 8
#include "layer.h"
#include "product.h"
#include "window.h"

#define SPAN 32  // channels for one work-item: their filters stay in the L2 cache along its strip
#if defined(__AVX512F__)
#define ROWS 10  // twenty of the 32 registers; more rows leave too few for their addresses
#define VECTORS 2
#elif defined(__AVX__)
#define ROWS 6  // twelve of the sixteen registers
#define VECTORS 1
#else
#define ROWS 7
#define VECTORS 2
#endif

INLINE void tile(bool native, int pixel, int end, int channel, PARAMETERS) {
    const int depth = depth_of(layer), pitch = layer->source.pitch / PER_WORD;
    const int width = layer->width, window_width = layer->window_width;
    const int length = layer->window_height * window_width * depth;
    global const word *group = (global const word *)source + channel / layer->group_outputs * depth;
    global const words *filter = filters_of(layer, filters, channel, depth), *weights = WEIGHTS(filter);

    // Away from the sides, a row of the window is one run of memory. That matters with few channels.
    bool contiguous = depth == pitch && layer->dilation_x == 1;
    int top[ROWS], left[ROWS];
    words sums[ROWS][VECTORS];
    EACH(r, ROWS) {
        const int own = min(pixel + r, end - 1);
        top[r] = own / layer->columns * layer->stride_y - layer->top;
        left[r] = own % layer->columns * layer->stride_x - layer->left;
        contiguous &= left[r] >= 0 && left[r] + window_width <= width;
        EACH(v, VECTORS) sums[r][v] = BIAS(filter + v * (HEADER + length));
    }
    const int taps = contiguous ? window_width : 1;

    for (int row = 0; row < layer->window_height; row++)
        for (int column = 0; column < window_width; column += taps) {
            global const word *runs[ROWS];
            EACH(r, ROWS) {
                const uint y = top[r] + row * layer->dilation_y, x = left[r] + column * layer->dilation_x;
                runs[r] = y < layer->height && x < width ? group + (y * width + x) * pitch : blank;
            }
            for (long k = 0; k < taps * depth; k++, weights++)
                EACH(r, ROWS) EACH(v, VECTORS)
                    sums[r][v] = accumulate(native, sums[r][v], runs[r][k], weights[v * (HEADER + length)]);
        }

    floats values[ROWS][VECTORS];  // a copy, because indexing `sums` in a real loop would put it in memory
    EACH(r, ROWS) EACH(v, VECTORS) values[r][v] = scaled(sums[r][v], filter + v * (HEADER + length));
    for (int r = 0; r < ROWS && pixel + r < end; r++)
        for (int v = 0; v < VECTORS && channel + v * LANES < layer->channels; v++)
            finish(layer, addend, result, values[r][v], pixel + r, channel + v * LANES);
}

// Dimension 0 shares out the strips of pixels, and dimension 1 the spans of channels.
INLINE void convolve_strip(bool native, PARAMETERS) {
    const int strip = (layer->strip + ROWS - 1) / ROWS * ROWS;  // whole tiles, so the last strips may be empty
    const int start = get_global_id(0) * strip, end = min(start + strip, layer->pixels);
    const int first = get_global_id(1) * SPAN, last = min(first + SPAN, layer->channels);
    for (int channel = first; channel < last; channel += VECTORS * LANES)
        for (int pixel = start; pixel < end; pixel += ROWS) tile(native, pixel, end, channel, ARGUMENTS);
}

kernel FULL_WIDTH void convolve(PARAMETERS) { convolve_strip(false, ARGUMENTS); }
#ifdef NATIVE
kernel FULL_WIDTH void NATIVE(PARAMETERS) { convolve_strip(true, ARGUMENTS); }
#endif

#if QUANTISED
// The first layer of most int8 networks rounds three channels of floats, which would fill three lanes of `maximum`.
// Here a vector holds four pixels. Dimension 1 shares out the strips.
kernel FULL_WIDTH void quantise_colours(PARAMETERS) {
    const int start = get_global_id(1) * layer->strip, end = min(start + layer->strip, layer->pixels);
    for (int pixel = start; pixel < end; pixel += 4) {
        const floats colours = load(source, false, layer->source, 3 * pixel).s0122345567889abb;
        const floats value = limited(colours * layer->first.gain, layer->first);
        const ints codes = CONVERT(value == value ? value : 0, int) + layer->result.zero;
        const union { uchar16 vector; int four[4]; } bytes = {CONVERT(codes, uchar)};
        EACH(i, 4) if (pixel + i < end) ((global int *)result)[pixel + i] = bytes.four[i];
    }
}
#endif
