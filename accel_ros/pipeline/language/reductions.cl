// Histograms and statistics of an image. Each has one kernel for CPUs and one for GPUs, with the same results.
#pragma OPENCL FP_CONTRACT OFF
#pragma clang diagnostic ignored "-Wpass-failed"

#define INLINE static inline __attribute__((always_inline))

// Histograms. The image is cut into tiles, and each tile into bands of rows. A work-group counts one band.

#define MAX_LEVELS 1025

// reductions.py writes this.
typedef struct {
    int width, height, channels;
    int is_wide;       // whether an element has 16 bits, and not 8
    int levels;        // the number of values that an element may have
    int across, down;  // tiles
    int bands;         // in a tile
} Layout;

typedef struct {
    int left, right;  // elements
    int top, bottom;
} Band;

INLINE Band band_of(Layout layout) {
    const int band = get_group_id(0) % layout.bands, tile = get_group_id(0) / layout.bands;
    const int x = tile % layout.across, y = tile / layout.across;
    const int top = layout.height * y / layout.down, rows = layout.height * (y + 1) / layout.down - top;
    const Band found = {layout.width * x / layout.across * layout.channels,
                        layout.width * (x + 1) / layout.across * layout.channels,
                        top + rows * band / layout.bands, top + rows * (band + 1) / layout.bands};
    return found;
}

INLINE int level_at(global const void *image, bool is_wide, size_t index) {
    return is_wide ? ((global const ushort *)image)[index] : ((global const uchar *)image)[index];
}

// Tables of bytes lie close together: a processor takes addresses that are 4 KiB apart for the same at first.
#define TABLE_SIZE(is_wide) ((is_wide) ? MAX_LEVELS : 256)

// Neighbours are often equal, and would wait for one another's counter. So `period` of them have a table each.
INLINE void count_band(Layout layout, global const void *image, bool is_wide, int period, int *tables) {
    const Band band = band_of(layout);
    const int size = TABLE_SIZE(is_wide);
    for (int y = band.top; y < band.bottom; y++) {
        const size_t row = y * layout.width * layout.channels, end = row + band.right;
        size_t index = row + band.left;
        for (; index + 12 <= end; index += 12)
#pragma unroll
            for (int n = 0; n < 12; n++) tables[n % period * size + level_at(image, is_wide, index + n)]++;
        for (int n = 0; index + n < end; n++) tables[n % period * size + level_at(image, is_wide, index + n)]++;
    }
}

kernel void count_alone(global const Layout *given, global const void *image, global int *restrict counts) {
    const Layout layout = *given;
    const int period = layout.channels == 3 ? 3 : 4, size = TABLE_SIZE(layout.is_wide);
    int tables[4 * MAX_LEVELS];
    for (int table = 0; table < period; table++)
        for (int level = 0; level < layout.levels; level++) tables[table * size + level] = 0;

    // Each call has constants, so that it becomes a loop of its own.
    if (period == 3)
        layout.is_wide ? count_band(layout, image, true, 3, tables) : count_band(layout, image, false, 3, tables);
    else
        layout.is_wide ? count_band(layout, image, true, 4, tables) : count_band(layout, image, false, 4, tables);

    counts += get_group_id(0) * layout.channels * layout.levels;
    for (int table = 0; table < period; table++) {
        global int *const row = counts + table % layout.channels * layout.levels;
        for (int level = 0; level < layout.levels; level++)
            row[level] = (table < layout.channels ? 0 : row[level]) + tables[table * size + level];
    }
}

kernel void count_together(global const Layout *given, global const void *image, global int *counts) {
    local int tables[4 * MAX_LEVELS];
    const Layout layout = *given;
    const Band band = band_of(layout);
    const int first = get_local_id(0), step = get_local_size(0), size = layout.channels * layout.levels;
    for (int n = first; n < size; n += step) tables[n] = 0;
    barrier(CLK_LOCAL_MEM_FENCE);

    for (int x = band.left + first; x < band.right; x += step) {
        local int *const table = tables + x % layout.channels * layout.levels;
        for (int y = band.top; y < band.bottom; y++)
            atomic_inc(table + level_at(image, layout.is_wide, y * layout.width * layout.channels + x));
    }
    barrier(CLK_LOCAL_MEM_FENCE);
    for (int n = first; n < size; n += step) counts[get_group_id(0) * size + n] = tables[n];
}

// A work-item adds up one bin of one tile's channel. The bin has the levels from its start to the next bin's.
kernel void fill_bins(global const Layout *layout, global const int *counts, global const int *starts,
                      global int *histogram) {
    const int bin = get_global_id(0), row = get_global_id(1), channels = layout->channels;
    counts += (row / channels * layout->bands * channels + row % channels) * layout->levels;
    int total = 0;
    for (int level = starts[bin]; level < starts[bin + 1]; level++)
        for (int band = 0; band < layout->bands; band++) total += counts[band * channels * layout->levels + level];
    histogram[row * get_global_size(0) + bin] = total;
}

// Statistics. The image's elements are cut into chunks, and dealt in turn to each chunk's lanes, so that a lane
// holds one channel. Every device adds in that order.

#define LANES 192
#define CHUNK (256 * LANES)
#define BATCH 8  // elements that a lane takes at once

enum { UINT8, INT8, UINT16, INT16, FLOAT32 };
enum { COUNT, MEAN, SCATTER, LEAST, GREATEST, FIELDS };  // of a summary; the scatter is the variance times the count

// Sums are of distances from the lane's first value, since the squares of large values would hide a small variance.
typedef struct {
    float count[LANES], origin[LANES], sum[LANES], squares[LANES], least[LANES], greatest[LANES];
} Lanes;

INLINE float value_at(global const void *image, int type, size_t index) {
    switch (type) {
    case UINT8: return ((global const uchar *)image)[index];
    case INT8: return ((global const char *)image)[index];
    case UINT16: return ((global const ushort *)image)[index];
    case INT16: return ((global const short *)image)[index];
    default: return ((global const float *)image)[index];
    }
}

INLINE void take(Lanes *lanes, int lane, global const void *image, int type, size_t first, int elements) {
    float count = lanes->count[lane], origin = lanes->origin[lane], sum = 0, squares = 0;
    float least = lanes->least[lane], greatest = lanes->greatest[lane];
#pragma unroll
    for (int n = 0; n < elements; n++) {
        const float value = value_at(image, type, first + n * LANES);
        const bool counts = type != FLOAT32 || value - value == 0;
        if (type == FLOAT32 || n == 0)
            origin = count == 0 ? value : origin;
        const float distance = counts ? value - origin : 0, number = counts ? value : NAN;
        sum += distance;
        squares += distance * distance;
        least = number < least ? number : least;
        greatest = number > greatest ? number : greatest;
        if (type == FLOAT32)
            count += counts ? 1.0f : 0.0f;
    }
    lanes->count[lane] = type == FLOAT32 ? count : count + elements;
    lanes->origin[lane] = origin;
    lanes->sum[lane] += sum;
    lanes->squares[lane] += squares;
    lanes->least[lane] = least;
    lanes->greatest[lane] = greatest;
}

typedef ushort16 BytePairs __attribute__((aligned(1)));

// Sixteen lanes of bytes. A sum of squares has 24 bits: `lower` is its lowest 16, and `upper` adds the upper bytes.
typedef struct {
    ushort16 sum, lower, upper, least, greatest;
} ByteSums;

INLINE void add_bytes(ByteSums *sums, ushort16 values) {
    const ushort16 squares = values * values;
    sums->sum += values;
    sums->lower += squares;
    sums->upper += squares >> (ushort)8;
    sums->least = values < sums->least ? values : sums->least;
    sums->greatest = values > sums->greatest ? values : sums->greatest;
}

INLINE void interleave(ushort16 even, ushort16 odd, ushort16 *both) {
    both[0] = (ushort16)(even.lo, odd.lo).s08192a3b4c5d6e7f;
    both[1] = (ushort16)(even.hi, odd.hi).s08192a3b4c5d6e7f;
}

// The same as `take` for the first `rows` bytes of every lane, but several times as fast on a CPU. Both are exact.
INLINE void take_bytes(Lanes *lanes, global const uchar *bytes, int rows) {
    const ushort16 zero = 0;
    const ByteSums empty = {zero, zero, zero, ~zero, zero};
    ByteSums evens[LANES / 32], odds[LANES / 32];  // of each block of 32 lanes
    for (int block = 0; block < LANES / 32; block++) evens[block] = odds[block] = empty;

    // Only a few rows are taken at a time, so that memory is read nearly in order.
    for (size_t top = 0; top < rows; top += BATCH)
        for (int block = 0; block < LANES / 32; block++) {
            ByteSums even = evens[block], odd = odds[block];
#pragma unroll
            for (int n = 0; n < BATCH; n++) {
                const ushort16 pairs = *(global const BytePairs *)(bytes + (top + n) * LANES + 32 * block);
                add_bytes(&even, pairs & (ushort)255);
                add_bytes(&odd, pairs >> (ushort)8);
            }
            evens[block] = even;
            odds[block] = odd;
        }

    union {
        ushort16 vectors[LANES / 16];
        ushort of[LANES];
    } sum, lower, upper, least, greatest;
    for (int block = 0; block < LANES / 32; block++) {
        interleave(evens[block].sum, odds[block].sum, sum.vectors + 2 * block);
        interleave(evens[block].lower, odds[block].lower, lower.vectors + 2 * block);
        interleave(evens[block].upper, odds[block].upper, upper.vectors + 2 * block);
        interleave(evens[block].least, odds[block].least, least.vectors + 2 * block);
        interleave(evens[block].greatest, odds[block].greatest, greatest.vectors + 2 * block);
    }
#pragma clang loop vectorize(assume_safety)
    for (int lane = 0; lane < LANES; lane++) {
        const int origin = bytes[lane], distances = sum.of[lane] - rows * origin;
        const int squares = 256 * upper.of[lane] + (ushort)(lower.of[lane] - 256 * upper.of[lane]);
        lanes->count[lane] = rows;
        lanes->origin[lane] = origin;
        lanes->sum[lane] = distances;
        lanes->squares[lane] = squares - origin * (sum.of[lane] + distances);
        lanes->least[lane] = least.of[lane];
        lanes->greatest[lane] = greatest.of[lane];
    }
}

// A work-item summarises `width` neighbouring lanes. It writes one field of all of them, and then the next.
INLINE void summarise(global const void *image, int type, int size, global float *summaries, int width) {
    const int first = get_global_id(0) * width, start = first / LANES * CHUNK, offset = first % LANES;
    const int end = size - start < CHUNK ? size : start + CHUNK;
    Lanes lanes;
    for (int lane = 0; lane < width; lane++) {
        lanes.count[lane] = lanes.origin[lane] = lanes.sum[lane] = lanes.squares[lane] = 0;
        lanes.least[lane] = INFINITY;
        lanes.greatest[lane] = -INFINITY;
    }
    size_t row = start;
    const int batched_rows = (end - start) / LANES / BATCH * BATCH;
    if (type == UINT8 && width == LANES && batched_rows) {
        take_bytes(&lanes, (global const uchar *)image + start, batched_rows);
        row += batched_rows * LANES;
    }
    for (; row + BATCH * LANES <= end; row += BATCH * LANES)
#pragma clang loop vectorize(assume_safety)
        for (int lane = 0; lane < width; lane++) take(&lanes, lane, image, type, row + offset + lane, BATCH);
    for (; row < end; row += LANES)
#pragma clang loop vectorize(disable)
        for (int lane = 0; lane < width; lane++)
            if (row + offset + lane < end)
                take(&lanes, lane, image, type, row + offset + lane, 1);

    summaries += first * FIELDS;
#pragma clang loop vectorize(assume_safety)
    for (int lane = 0; lane < width; lane++) {
        const float shift = lanes.sum[lane] / lanes.count[lane];
        summaries[COUNT * width + lane] = lanes.count[lane];
        summaries[MEAN * width + lane] = lanes.origin[lane] + shift;
        summaries[SCATTER * width + lane] = lanes.squares[lane] - lanes.sum[lane] * shift;
        summaries[LEAST * width + lane] = lanes.least[lane];
        summaries[GREATEST * width + lane] = lanes.greatest[lane];
    }
}

// Each call has a constant type, so that it becomes a loop of vectors.
kernel void summarise_chunk(global const void *image, int type, int size, global float *summaries) {
    switch (type) {
    case UINT8: summarise(image, UINT8, size, summaries, LANES); break;
    case INT8: summarise(image, INT8, size, summaries, LANES); break;
    case UINT16: summarise(image, UINT16, size, summaries, LANES); break;
    case INT16: summarise(image, INT16, size, summaries, LANES); break;
    default: summarise(image, FLOAT32, size, summaries, LANES);
    }
}

kernel void summarise_lane(global const void *image, int type, int size, global float *summaries) {
    summarise(image, type, size, summaries, 1);
}

#define NOTHING {0, 0, 0, INFINITY, -INFINITY}  // the summary of no values

// The fields of `part` lie `width` apart.
INLINE void add_summary(float *all, global const float *part, int width) {
    const float count = part[COUNT * width], mean = part[MEAN * width], scatter = part[SCATTER * width];
    const float least = part[LEAST * width], greatest = part[GREATEST * width];
    if (count == 0)
        return;
    const float share = count / (all[COUNT] + count), gap = mean - all[MEAN];
    all[SCATTER] += scatter + all[COUNT] * share * gap * gap;
    all[MEAN] += gap * share;
    all[COUNT] += count;
    all[LEAST] = least < all[LEAST] ? least : all[LEAST];
    all[GREATEST] = greatest > all[GREATEST] ? greatest : all[GREATEST];
}

// Merges a channel's lanes into its row, in the order of `Statistic` in reductions.py.
INLINE void write_row(global const float *by_lane, int channel, int channels, global float *table) {
    float all[FIELDS] = NOTHING;
    for (int n = 0; n < LANES / channels; n++) add_summary(all, by_lane + (n * channels + channel) * FIELDS, 1);
    const bool is_empty = all[COUNT] == 0;
    global float *const row = table + 6 * channel;
    row[0] = is_empty ? NAN : all[LEAST];
    row[1] = is_empty ? NAN : all[GREATEST];
    row[2] = is_empty ? NAN : all[MEAN];
    row[3] = is_empty ? NAN : sqrt(fmax(all[SCATTER], 0.0f) / all[COUNT]);
    row[4] = all[MEAN] * all[COUNT];
    row[5] = all[COUNT];
}

// For GPUs, these two have a work-item for each lane and for each channel.
kernel void merge_chunks(global const float *by_chunk, int chunks, global float *by_lane) {
    const int lane = get_global_id(0);
    float all[FIELDS] = NOTHING;
    for (int chunk = 0; chunk < chunks; chunk++) add_summary(all, by_chunk + (chunk * LANES + lane) * FIELDS, 1);
    for (int field = 0; field < FIELDS; field++) by_lane[lane * FIELDS + field] = all[field];
}

kernel void merge_lanes(global const float *by_lane, global float *table) {
    write_row(by_lane, get_global_id(0), get_global_size(0), table);
}

// For CPUs, one work-item does the work of both, with the lanes in vectors.
kernel void merge_alone(global const float *by_chunk, int chunks, int channels, global float *by_lane,
                        global float *table) {
    const float nothing[FIELDS] = NOTHING;
    float merged[FIELDS][LANES];
    for (int field = 0; field < FIELDS; field++)
        for (int lane = 0; lane < LANES; lane++) merged[field][lane] = nothing[field];
    for (int chunk = 0; chunk < chunks; chunk++, by_chunk += LANES * FIELDS)
#pragma clang loop vectorize(assume_safety)
        for (int lane = 0; lane < LANES; lane++) {
            float all[FIELDS];
#pragma unroll
            for (int field = 0; field < FIELDS; field++) all[field] = merged[field][lane];
            add_summary(all, by_chunk + lane, LANES);
#pragma unroll
            for (int field = 0; field < FIELDS; field++) merged[field][lane] = all[field];
        }
    for (int lane = 0; lane < LANES; lane++)
        for (int field = 0; field < FIELDS; field++) by_lane[lane * FIELDS + field] = merged[field][lane];
    for (int channel = 0; channel < channels; channel++) write_row(by_lane, channel, channels, table);
}
