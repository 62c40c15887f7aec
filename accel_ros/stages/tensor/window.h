// Layers in which channels mix little or not at all: pooling, and convolutions with narrow groups.
//
// The includer sets RUN: how many neighbours in a row share the work of finding each tap and its weights.

enum Reduction { MAXIMUM, AVERAGE, WEIGHTED };

#define ALONG_RUN(p) for (int p = 0; p < RUN && p < count; p++)

// One vector of channels, of `count` pixels of a row.
INLINE void reduce_run(enum Reduction reduction, int pixel, int count, int channel, PARAMETERS) {
    const int top = pixel / layer->columns * layer->stride_y - layer->top;
    const int left = pixel % layer->columns * layer->stride_x - layer->left;
    const int width = layer->width, stride = layer->stride_x, inputs = layer->group_inputs;
    const bool weighted = reduction == WEIGHTED, mixes = weighted && (inputs > 1 || layer->group_outputs > 1);
    const Storage storage = layer->source;
    global const words *filter = weighted ? filters_of(layer, filters, channel, inputs) : 0;
    Integers group = {(ints)0};  // where each lane's inputs start
    if (mixes)
        EACH(i, LANES) group.lane[i] = min(channel + i, layer->channels - 1) / layer->group_outputs * inputs;

    words totals[RUN];
    ALONG_RUN(p) totals[p] = weighted ? BIAS(filter) : (words)(reduction == MAXIMUM ? LOWEST : 0);
    for (int row = 0; row < layer->window_height; row++) {
        const uint y = top + row * layer->dilation_y;
        if (y >= layer->height) continue;
        for (int column = 0; column < layer->window_width; column++) {
            const int tap = row * layer->window_width + column, start = left + column * layer->dilation_x;
            const int from = (y * width + start) * storage.pitch, step = stride * storage.pitch;
            global const words *weights = weighted ? WEIGHTS(filter) + tap * inputs * FILTER_ROW : 0;
            if (mixes) {
                for (int n = 0; n < inputs; n++)
                    ALONG_RUN(p) if ((uint)(start + p * stride) < width) {
                        const ints at = group.vector + (from + p * step + n);
                        const floats value = gather(source, QUANTISED, storage.zero, at);
                        totals[p] += TO_WORDS(value) * weights[n * FILTER_ROW];
                    }
                continue;
            }
            const words weight = weighted ? *weights : (words)1;
            ALONG_RUN(p) if ((uint)(start + p * stride) < width) {
                const words value = TO_WORDS(load(source, QUANTISED, storage, from + p * step + channel));
                if (reduction == MAXIMUM) totals[p] = value > totals[p] || IS_NAN(value) ? value : totals[p];
                else totals[p] += value * weight;
            }
        }
    }
    ALONG_RUN(p) {
        // An average's divisor depends on the padding, so `filters` holds a gain for each pixel.
        const float gain = reduction == AVERAGE ? as_float(filters[pixel + p]) : layer->first.gain;
        const floats value = weighted ? scaled(totals[p], filter) : CONVERT(totals[p], float) * gain;
        finish(layer, addend, result, value, pixel + p, channel);
    }
}

// Dimension 0 shares out the vectors of a pixel, and dimension 1 the strips of pixels.
INLINE void slide(enum Reduction reduction, PARAMETERS) {
    const int start = get_global_id(1) * layer->strip, end = min(start + layer->strip, layer->pixels);
    const int first = get_global_id(0) * LANES, step = get_global_size(0) * LANES;
    for (int pixel = start, count; pixel < end; pixel += count) {
        count = min(min(RUN, end - pixel), layer->columns - pixel % layer->columns);
        for (int channel = first; channel < layer->channels; channel += step)
            reduce_run(reduction, pixel, count, channel, ARGUMENTS);
    }
}

kernel FULL_WIDTH void maximum(PARAMETERS) { slide(MAXIMUM, ARGUMENTS); }
kernel FULL_WIDTH void average(PARAMETERS) { slide(AVERAGE, ARGUMENTS); }
kernel FULL_WIDTH void convolve_narrow(PARAMETERS) { slide(WEIGHTED, ARGUMENTS); }
