// Layers in which channels mix little or not at all: pooling, and convolutions with narrow groups.
// Dimension 0 shares out the vectors of a pixel, and dimension 1 the strips of pixels.

enum Reduction { MAXIMUM, AVERAGE, WEIGHTED };

// For each lane, input number `n` of that lane's group.
INLINE words gathered(global const Layer *layer, global const void *source, int pixel, ints first, int n) {
    const Integers at = {first + pixel * layer->source.pitch + n};
    Floats values;
    EACH(i, LANES) values.lane[i] = load_one(source, QUANTISED, layer->source.zero, at.lane[i]);
    return TO_WORDS(values.vector);
}

INLINE floats reduced(enum Reduction reduction, global const Layer *layer, global const word *filters,
                      global const void *source, int pixel, int channel) {
    const int top = pixel / layer->columns * layer->stride_y - layer->top;
    const int left = pixel % layer->columns * layer->stride_x - layer->left;
    const int inputs = layer->group_inputs;
    const bool mixes = reduction == WEIGHTED && (inputs > 1 || layer->group_outputs > 1);
    global const words *filter = reduction == WEIGHTED ? filters_of(layer, filters, channel, inputs) : 0;
    Integers first = {(ints)0};
    if (mixes)
        EACH(i, LANES) first.lane[i] = min(channel + i, layer->channels - 1) / layer->group_outputs * inputs;

    words sum = reduction == WEIGHTED ? BIAS(filter) : 0;
    floats most = -INFINITY;
    for (int row = 0; row < layer->window_height; row++) {
        const uint y = top + row * layer->dilation_y;
        if (y >= layer->height) continue;
        for (int column = 0; column < layer->window_width; column++) {
            const uint x = left + column * layer->dilation_x;
            if (x >= layer->width) continue;
            const int from = y * layer->width + x, tap = row * layer->window_width + column;
            if (mixes) {
                global const words *weights = WEIGHTS(filter) + tap * inputs * FILTER_ROW;
                for (int n = 0; n < inputs; n++)
                    sum += gathered(layer, source, from, first.vector, n) * weights[n * FILTER_ROW];
                continue;
            }
            const floats value = load(source, QUANTISED, layer->source, from, channel);
            if (reduction == MAXIMUM) most = value > most || value != value ? value : most;
            if (reduction == AVERAGE) sum += TO_WORDS(value);
            if (reduction == WEIGHTED) sum += TO_WORDS(value) * WEIGHTS(filter)[tap * FILTER_ROW];
        }
    }
    if (reduction == WEIGHTED) return scaled(sum, filter);
    // An average's divisor depends on the padding, so `filters` holds a gain for each pixel.
    return reduction == AVERAGE ? CONVERT(sum, float) * as_float(filters[pixel]) : most * layer->first.gain;
}

INLINE void slide(enum Reduction reduction, PARAMETERS) {
    const int start = get_global_id(1) * layer->strip, end = min(start + layer->strip, layer->pixels);
    const int first = get_global_id(0) * LANES, step = get_global_size(0) * LANES;
    for (int pixel = start; pixel < end; pixel++)
        for (int channel = first; channel < layer->channels; channel += step) {
            const floats value = reduced(reduction, layer, filters, source, pixel, channel);
            finish(layer, addend, result, value, pixel, channel);
        }
}

kernel FULL_WIDTH void maximum(PARAMETERS) { slide(MAXIMUM, ARGUMENTS); }
kernel FULL_WIDTH void average(PARAMETERS) { slide(AVERAGE, ARGUMENTS); }
kernel FULL_WIDTH void convolve_narrow(PARAMETERS) { slide(WEIGHTED, ARGUMENTS); }
