// The voxel grid. Neighbours in a scan or a depth image mostly share a voxel. So one work-item takes a block of
// 2^shift points, and sums those that it finds in one voxel into a part. Only parts meet the shared hash table.
//
// `link_parts` chains each voxel's parts into a list, whose order depends on timing. The result does not: a
// voxel takes the place of its first part, and parts are added as integers. Lists hold 1 + a part's index, and
// end with 0.

#define INLINE static inline __attribute__((always_inline))
#define RECENT 1024    // voxels that a block remembers, at most: one for every four of its points
#define SHRINK 8192.0f // keeps the differences of a whole block within a float's range
#define WHOLE 0x1.8p23f // adding this to a smaller number leaves no bits for a fraction

// Block b has `lengths[b]` parts, from index b << shift on.
typedef struct {
    float x, y, z; // the voxel. These stay floats, so that no cloud is too large for its leaf.
    int first, points;
    int next, slot;
    int head; // of the voxel's list, if this is the first part of a voxel that is kept; else 0
} Part;

// Four channels of a part. Their `finite` values add up to that many origins, and SHRINK times `differences`.
typedef struct {
    float4 origin, differences;
    int4 finite;
} Sum;

// A loop over this work-item's parts. It skips the empty end of each block.
#define EACH_PART(index)                                                                                     \
    EACH(index, *count)                                                                                      \
    if ((index & ((1 << shift) - 1)) >= lengths[index >> shift])                                             \
        index |= (1 << shift) - 1;                                                                           \
    else

static inline float rounded_down(float value) {
    if (!(value > -0x1p22f && value < 0x1p22f))
        return floor(value);
    float nearest = value + WHOLE - WHOLE;
    return nearest - (nearest > value);
}

static inline bool is_admitted(global const uchar *point, int2 field, float2 limits, int negative) {
    if (field.x < 0)
        return true;
    float value = number_at(point + field.x, field.y);
    return negative ? value <= limits.x || value >= limits.y : value >= limits.x && value <= limits.y;
}

// A row of channels is four offsets and their type.
static inline float4 channels_at(global const uchar *point, int4 offsets, int type) {
    if (type == UINT8)
        return (float4)(point[offsets.x], point[offsets.y], point[offsets.z], point[offsets.w]);
    return (float4)(position_of(point, offsets), float_at(point + offsets.w));
}

static inline int4 finite_mask(float4 values) { return (as_int4(values) & 0x7fffffff) < 0x7f800000; }

// Adds the channels of points that follow each other to a sum, or starts the sum with them.
static inline void add_points(global const uchar *point, int size, int points, global const int *row, bool starts,
                              global Sum *sum) {
    int4 offsets = (int4)(row[0], row[1], row[2], row[3]);
    int type = row[4];
    Sum total = {channels_at(point, offsets, type), (float4)(0), (int4)(0)};
    total.origin = as_float4(as_int4(total.origin) & finite_mask(total.origin));
    if (!starts)
        total = *sum;
    float4 origin = total.origin * (1 / SHRINK);
    for (; points > 0; points--, point += size) {
        float4 values = channels_at(point, offsets, type);
        total.differences += as_float4(as_int4(values * (1 / SHRINK) - origin) & finite_mask(values));
        total.finite -= finite_mask(values);
    }
    *sum = total;
}

static inline bool in_same_voxel(global const Part *part, float x, float y, float z) {
    return (part->x == x) & (part->y == y) & (part->z == z);
}

// The parts that a block has so far.
typedef struct {
    int start, length;
    int remembered;
    ushort *recent; // 1 + the number of a part, by a hash of its voxel
} Block;

static inline Block empty_block(int number, int shift, ushort *recent) {
    Block block = {number << shift, 0, min(1 << shift >> 2, RECENT), recent};
    for (int place = 0; place < block.remembered; place++)
        recent[place] = 0;
    return block;
}

// Adds the `run` points from `first` on, which share the voxel (x, y, z), to that voxel's part or to a new one.
INLINE void add_run(Block *block, float x, float y, float z, global const uchar *cloud, int4 layout, int first,
                    int run, global Part *parts, global const int *channels, int rows, global Sum *sums) {
    int place = (as_uint(x + WHOLE) + 166 * as_uint(y + WHOLE) + 436 * as_uint(z + WHOLE)) & (block->remembered - 1);
    int index = block->start + block->recent[place] - 1;
    bool starts = index < block->start || !in_same_voxel(parts + index, x, y, z);
    if (starts) {
        index = block->start + block->length;
        block->recent[place] = ++block->length;
        Part part = {x, y, z, first, 0, 0, 0, 0};
        parts[index] = part;
    }
    parts[index].points += run;
    for (int row = 0; row < rows; row++)
        add_points(POINT(cloud, first), layout.w, run, channels + 5 * row, starts, sums + (size_t)index * rows + row);
}

// For GPUs.
kernel void find_parts(global const uchar *cloud, int4 layout, global const int *count, int shift,
                       global Part *parts, global int *lengths, float3 per_metre, int2 field, float2 limits,
                       int negative, global const int *channels, int rows, global Sum *sums) {
    int points = *count;
    EACH(number, BLOCKS(points, 1 << shift)) {
        ushort recent[RECENT];
        Block block = empty_block(number, shift, recent);
        for (int i = block.start, end = min(points, i + (1 << shift)), run = 1; i < end; i += run) {
            run = 1;
            global const uchar *point = POINT(cloud, i);
            float3 p = position_of(point, layout);
            if (!is_measured(p) || !is_admitted(point, field, limits, negative))
                continue;
            float x = rounded_down(p.x * per_metre.x), y = rounded_down(p.y * per_metre.y);
            float z = rounded_down(p.z * per_metre.z);
            for (; i + run < end; run++) { // the points that follow in the same voxel
                global const uchar *next = POINT(cloud, i + run);
                float3 q = position_of(next, layout), scaled = q * per_metre;
                bool same = lesser(lesser(scaled.x - x, scaled.y - y), scaled.z - z) >= 0 &&
                            lesser(lesser(x + 1 - scaled.x, y + 1 - scaled.y), z + 1 - scaled.z) > 0;
                if (!(same && is_measured(q) && is_admitted(next, field, limits, negative)))
                    break;
            }
            add_run(&block, x, y, z, cloud, layout, i, run, parts, channels, rows, sums);
        }
        lengths[number] = block.length;
    }
}

// As `rounded_down`, but with no branch to keep it out of vectors.
static inline float floored(float value) {
    bool is_small = (as_uint(value) & 0x7fffffff) < as_uint(0x1p23f);
    int whole = (int)(is_small ? value : 0);
    return is_small ? whole - (whole > value) : value;
}

// Finds the voxels of a batch, with a NaN for x where a point takes no part, and where each run of them ends.
INLINE void find_runs(global const uchar *points, int4 layout, int size, float3 per_metre, int2 field,
                      float2 limits, int negative, Batch *restrict voxels, int *restrict ends) {
    read_batch(points, layout, size, voxels);
    IN_VECTORS for (int n = 0; n < size; n++) {
        float3 p = position_in(voxels, n);
        voxels->x[n] = is_measured(p) ? floored(p.x * per_metre.x) : NAN;
        voxels->y[n] = floored(p.y * per_metre.y);
        voxels->z[n] = floored(p.z * per_metre.z);
    }
    for (int n = 0; field.x >= 0 && n < size; n++)
        if (!is_admitted(POINT(points, n), field, limits, negative))
            voxels->x[n] = NAN;

    voxels->x[size] = voxels->y[size] = voxels->z[size] = NAN;
    int is_last[BATCH];
    IN_VECTORS for (int n = 0; n < size; n++)
        is_last[n] = (voxels->x[n] != voxels->x[n + 1]) | (voxels->y[n] != voxels->y[n + 1]) |
                     (voxels->z[n] != voxels->z[n + 1]);
#pragma unroll 8
    for (int n = 0; n < size; n++) {
        *ends = n + 1;
        ends += is_last[n];
    }
}

// For CPUs, with the same result. It finds the runs in vectors, because a CPU cannot predict where one ends.
kernel void find_parts_in_batches(global const uchar *cloud, int4 layout, global const int *count, int shift,
                                  global Part *parts, global int *lengths, float3 per_metre, int2 field,
                                  float2 limits, int negative, global const int *channels, int rows,
                                  global Sum *sums) {
    EACH(number, BLOCKS(*count, 1 << shift)) {
        ushort recent[RECENT];
        Block block = empty_block(number, shift, recent);
        for (int first = block.start, end = min(*count, first + (1 << shift)); first < end; first += BATCH) {
            int size = min(end - first, BATCH), ends[BATCH];
            Batch voxels;
            find_runs(POINT(cloud, first), layout, size, per_metre, field, limits, negative, &voxels, ends);
            for (int n = 0, run = 0; n < size; n = ends[run++])
                if (voxels.x[n] == voxels.x[n]) // not NaN
                    add_run(&block, voxels.x[n], voxels.y[n], voxels.z[n], cloud, layout, first + n, ends[run] - n,
                            parts, channels, rows, sums);
        }
        lengths[number] = block.length;
    }
}

// For CPUs. Parts are usually far fewer than points, and a hash table that fits them stays in the cache.
kernel void fit_table(global const int *count, int shift, global const int *lengths, global int *most_parts,
                      global int *restrict heads) {
    int total = 0;
    for (int block = 0; block < BLOCKS(*count, 1 << shift); block++)
        total += lengths[block];
    if (get_global_id(0) == 0)
        *most_parts = total;
    EACH(slot, 2 * total) {
        heads[slot] = 0;
    }
}

// `heads` is a hash table that starts empty. A slot, once taken, always holds some part of the same voxel.
kernel void link_parts(global const int *count, int shift, global Part *parts, global const int *lengths,
                       global const int *most_parts, global int *heads) {
    uint slots = 2 * *most_parts;
    EACH_PART(index) {
        global Part *part = parts + index;
        uint slot = slot_of(as_uint(part->x), as_uint(part->y), as_uint(part->z), slots);
        for (;; slot = slot + 1 < slots ? slot + 1 : 0) {
            int head = atomic_cmpxchg(heads + slot, 0, index + 1);
            if (!head)
                break;
            if (in_same_voxel(parts + head - 1, part->x, part->y, part->z)) {
                part->next = atomic_xchg(heads + slot, index + 1);
                break;
            }
        }
        part->slot = slot;
    }
}

kernel void mark_voxels(global const int *count, int shift, global Part *parts, global const int *lengths,
                        global const int *heads, int min_points) {
    EACH_PART(index) {
        if (parts[index].next) // the part that ends a list speaks for its voxel
            continue;
        int head = heads[parts[index].slot], first = index, points = 0;
        for (int member = head; member; member = parts[member - 1].next) {
            first = min(first, member - 1);
            points += parts[member - 1].points;
        }
        if (points >= min_points)
            parts[first].head = head;
    }
}

// As `rank` does for points. A first part's `slot` becomes its voxel's number within the block.
kernel void rank_voxels(global const int *count, int shift, global Part *parts, global const int *lengths,
                        global int *totals) {
    EACH(block, BLOCKS(*count, 1 << shift)) {
        int total = 0;
        for (int index = block << shift, end = index + lengths[block]; index < end; index++) {
            parts[index].slot = total;
            total += parts[index].head != 0;
        }
        totals[block] = total;
    }
}

static inline int4 exponents(float4 values) { return as_int4(values) >> 23 & 0xff; }

static inline int4 larger(int4 a, int4 b) { return a > b ? a : b; }

// The means of four channels over a list of parts, whose sums are `rows` apart. NaN where none was finite.
static inline float4 means_of(global const Part *parts, int head, global const Sum *sums, int rows) {
    int4 exponent = 56;
    for (int member = head; member; member = parts[member - 1].next) {
        Sum sum = sums[(size_t)(member - 1) * rows];
        exponent = larger(exponent, larger(exponents(sum.origin), exponents(sum.differences) + 13));
    }
    // The largest value gets 35 bits, which leaves room for the sum of 2^26 of them.
    float4 scale = as_float4((127 + 34 + 127 - exponent) << 23);
    long x = 0, y = 0, z = 0, w = 0;
    int4 finite = 0;
    for (int member = head; member; member = parts[member - 1].next) {
        Sum sum = sums[(size_t)(member - 1) * rows];
        float4 origin = sum.origin * scale, rest = sum.differences * (scale * SHRINK);
        x += (long)origin.x * sum.finite.x + (long)rest.x;
        y += (long)origin.y * sum.finite.y + (long)rest.y;
        z += (long)origin.z * sum.finite.z + (long)rest.z;
        w += (long)origin.w * sum.finite.w + (long)rest.w;
        finite += sum.finite;
    }
    float4 means = (float4)(finite.x ? x / finite.x : NAN, finite.y ? y / finite.y : NAN,
                            finite.z ? z / finite.z : NAN, finite.w ? w / finite.w : NAN);
    return means * as_float4((exponent - 34) << 23);
}

// Each voxel gets its first point, with each channel's mean.
kernel void average(global const uchar *cloud, int4 layout, global const int *count, int shift,
                    global const Part *parts, global const int *lengths, global const int *channels, int rows,
                    global const Sum *sums, global const int *starts, global uchar *out) {
    EACH_PART(index) {
        Part part = parts[index];
        if (!part.head)
            continue;
        global uchar *voxel = POINT(out, starts[index >> shift] + part.slot);
        copy_point(POINT(cloud, part.first), voxel, layout.w);
        if (part.points == 1 && !parts[part.head - 1].next)
            continue;
        for (int number = 0; number < rows; number++) {
            global const int *row = channels + 5 * number;
            float4 all = means_of(parts, part.head, sums + number, rows);
            float means[4] = {all.x, all.y, all.z, all.w};
            for (int channel = 0; channel < 4; channel++) {
                if (row[4] == UINT8)
                    voxel[row[channel]] = means[channel] + 0.5f;
                else if (is_finite(means[channel]))
                    put_float(voxel + row[channel], means[channel]);
            }
        }
    }
}
