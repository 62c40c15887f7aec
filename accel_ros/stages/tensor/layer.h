// What every tensor kernel shares: the description of a layer, and the steps that follow its sum.
//
// Tensors are rows x columns x channels. The includer sets LANES, the channels in a vector, and
// QUANTISED, which says that the source holds bytes and that sums are integers.

#pragma OPENCL FP_CONTRACT OFF

#define BLOCK 16  // filters are packed in blocks of this many channels: HEADER rows, then the weights
#define HEADER 3  // the start of each sum, then its gain and its offset

#define PASTE(name, lanes) name##lanes
#define WITH(name, lanes) PASTE(name, lanes)
#define WIDE(name) WITH(name, LANES)
#define EACH(index, count) _Pragma("unroll") for (int index = 0; index < (count); index++)

#if defined(__clang__) && defined(__x86_64__)
#pragma clang diagnostic ignored "-Wpsabi"  // about passing wide vectors to functions, which are all inlined
#define FULL_WIDTH __attribute__((min_vector_width(512)))  // or LLVM splits each vector in two
#define RARELY(condition) __builtin_expect(condition, 0)
// PoCL does not always inline convert_*, vload* and vstore*.
typedef WIDE(float) __attribute__((aligned(4))) unaligned_float;
typedef WIDE(uchar) __attribute__((aligned(1))) unaligned_uchar;
#define CONVERT(value, type) __builtin_convertvector(value, WIDE(type))
#define READ(type, at) (*(global const unaligned_##type *)(at))
#define WRITE(type, at, value) (*(global unaligned_##type *)(at) = (value))
#else
#define FULL_WIDTH
#define RARELY(condition) (condition)
#define CONVERT(value, type) WIDE(convert_##type)(value)
#define READ(type, at) WIDE(vload)(0, at)
#define WRITE(type, at, value) WIDE(vstore)(value, 0, at)
#endif
#define INLINE static inline __attribute__((always_inline)) FULL_WIDTH

typedef WIDE(float) floats;
typedef WIDE(int) ints;
#if QUANTISED
typedef int word;  // a sum, or four bytes of a tensor or a filter
typedef ints words;
#define TO_WORDS(value) CONVERT(value, int)
#define PER_WORD 4
#define LOWEST INT_MIN
#define IS_NAN(value) (ints)0
#else
typedef float word;
typedef floats words;
#define TO_WORDS(value) (value)
#define PER_WORD 1
#define LOWEST -INFINITY
#define IS_NAN(value) ((value) != (value))
#endif

// packing.py writes these three.
typedef struct {
    int quantised, zero;
    int pitch, size;  // values from one pixel to the next, and in all
} Storage;

typedef struct {
    float gain, low, high;
    int rounds;
} Epilogue;

typedef struct {
    int height, width;                      // of the source
    int pixels, columns, channels, planar;  // of the result
    int window_height, window_width, stride_y, stride_x, dilation_y, dilation_x, top, left;
    int group_inputs, group_outputs;
    int strip;  // pixels for one work-item
    Storage source, addend, result;
    Epilogue first, second;
    float addend_gain;  // zero: there is no addend
} Layer;

// Every kernel takes the same arguments. `blank` is a run of pixels of the value zero, for the padding.
#define PARAMETERS                                                                                    \
    global const Layer *restrict layer, global const word *restrict filters,                          \
        global const word *restrict blank, global const void *restrict source,                        \
        global const void *restrict addend, global void *restrict result
#define ARGUMENTS layer, filters, blank, source, addend, result

typedef union {
    floats vector;
    float lane[LANES];
} Floats;

typedef union {
    ints vector;
    int lane[LANES];
} Integers;

// For each lane, the value at that lane's index, less the zero point.
INLINE floats gather(global const void *tensor, bool quantised, int zero, ints indices) {
    const Integers at = {indices};
    Floats values;
    if (quantised) EACH(i, LANES) values.lane[i] = ((global const uchar *)tensor)[at.lane[i]] - zero;
    else EACH(i, LANES) values.lane[i] = ((global const float *)tensor)[at.lane[i]];
    return values.vector;
}

// A vector of channels, less the zero point. Lanes past the end of the pixel hold nothing of use.
INLINE floats load(global const void *tensor, bool quantised, Storage storage, int at) {
    if (RARELY(at > storage.size - LANES)) {
        Integers inside;
        EACH(i, LANES) inside.lane[i] = at + i < storage.size ? at + i : at;
        return gather(tensor, quantised, storage.zero, inside.vector);
    }
    if (!quantised) return READ(float, (global const float *)tensor + at);
    return CONVERT(CONVERT(READ(uchar, (global const uchar *)tensor + at), int) - storage.zero, float);
}

INLINE void store(global const Layer *layer, global void *result, floats value, int pixel, int channel) {
    const int at = pixel * layer->result.pitch + channel, room = layer->result.pitch - channel;
    if (layer->result.quantised) {
        const ints codes = CONVERT(value == value ? value : 0, int) + layer->result.zero;
        const union { WIDE(uchar) vector; int four[LANES / 4]; } bytes = {CONVERT(codes, uchar)};
        if (room >= LANES) WRITE(uchar, (global uchar *)result + at, bytes.vector);
        else EACH(i, LANES / 4) if (4 * i < room) ((global int *)result)[at / 4 + i] = bytes.four[i];
    } else if (room >= LANES && !layer->planar) {
        WRITE(float, (global float *)result + at, value);
    } else {
        const Floats values = {value};
        const int step = layer->planar ? layer->pixels : 1;
        global float *first = (global float *)result + (layer->planar ? channel * step + pixel : at);
#pragma unroll 1
        for (int i = 0; i < LANES && i < room; i++) first[i * step] = values.lane[i];
    }
}

// Comparisons keep a NaN, which fmin and fmax would drop.
INLINE floats limited(floats value, Epilogue step) {
    const float shift = 0x1.8p23f;  // leaves no bits for a fraction, so the sum rounds to even
    value = value < step.low ? (floats)step.low : value;
    value = value > step.high ? (floats)step.high : value;
    return step.rounds ? value + shift - shift : value;
}

// The fused activations, addition and requantisation. `value` already has the first step's gain.
INLINE void finish(global const Layer *layer, global const void *addend, global void *result, floats value,
                   int pixel, int channel) {
    value = limited(value, layer->first) * layer->second.gain;
    if (layer->addend_gain != 0) {
        const Storage storage = layer->addend;
        const int at = pixel * storage.pitch + channel;
        value += load(addend, storage.quantised, storage, at) * layer->addend_gain;
    }
    store(layer, result, limited(value, layer->second), pixel, channel);
}

// How many words of the source a wide convolution reads at each tap.
INLINE int depth_of(global const Layer *layer) { return (layer->group_inputs + PER_WORD - 1) / PER_WORD; }

// The filters of the vector that starts at `channel`, where each has `depth` words of weights a tap.
INLINE global const words *filters_of(global const Layer *layer, global const word *filters, int channel,
                                      int depth) {
    const int length = layer->window_height * layer->window_width * depth;
    return (global const words *)(filters + channel / BLOCK * (HEADER + length) * BLOCK + channel % BLOCK);
}
#define FILTER_ROW (BLOCK / LANES)  // vectors from one row of a block to the next
#define BIAS(filter) (filter)[0]
#define WEIGHTS(filter) ((filter) + HEADER * FILTER_ROW)

INLINE floats scaled(words sum, global const words *filter) {
    return CONVERT(sum, float) * WIDE(as_float)(filter[FILTER_ROW]) + WIDE(as_float)(filter[2 * FILTER_ROW]);
}
