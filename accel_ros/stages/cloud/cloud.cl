// Moves, selects and joins points. voxel.h adds the voxel grid.

#pragma OPENCL FP_CONTRACT OFF

#include "point.h"
#include "batch.h"

#define BLOCK 64       // points that one work-item numbers; as in selection.py
#define SCAN_ITEMS 256 // at most, in the one work-group of `accumulate`; as in selection.py

kernel void positions(global const uchar *cloud, int4 layout, int count, global float *out) {
    EACH(i, count) {
        vstore3(position_of(POINT(cloud, i), layout), i, out);
    }
}

static inline float3 rotated(float3 p, float4 x, float4 y, float4 z) {
    return (float3)(x.x, y.x, z.x) * p.x + (float3)(x.y, y.y, z.y) * p.y + (float3)(x.z, y.z, z.z) * p.z;
}

// `pose` is a 4 x 4 matrix, by rows. `normals` are the offsets of a normal, or negative.
kernel void transform(global const uchar *cloud, int4 layout, global const int *count,
                      global const float *pose, int4 normals, global uchar *out) {
    float4 x = vload4(0, pose), y = vload4(1, pose), z = vload4(2, pose);
    EACH(i, *count) {
        copy_point(POINT(cloud, i), POINT(out, i), layout.w);
        float3 p = position_of(POINT(cloud, i), layout);
        if (is_measured(p))
            put_position(POINT(out, i), layout, rotated(p, x, y, z) + (float3)(x.w, y.w, z.w));
        if (normals.x >= 0)
            put_position(POINT(out, i), normals, rotated(position_of(POINT(cloud, i), normals), x, y, z));
    }
}

// Puts a cloud's points after the `before` that `out` holds. Byte b of a result is byte `sources[b]` of its
// point, or zero where that is negative. With `same_layout`, a point is copied as it is.
kernel void append(global const uchar *cloud, int4 layout, global const int *count, global const int *sources,
                   int size, int same_layout, global const int *before, global int *after, global uchar *out) {
    int start = *before;
    if (get_global_id(0) == 0)
        *after = start + *count;
    EACH(i, *count) {
        global uchar *point = out + (size_t)(start + i) * size;
        if (same_layout)
            copy_point(POINT(cloud, i), point, size);
        else
            for (int byte = 0; byte < size; byte++)
                point[byte] = sources[byte] < 0 ? 0 : POINT(cloud, i)[sources[byte]];
    }
}

// Selection. A filter marks each point in `kept`. Then `rank` numbers the kept points within blocks,
// `accumulate` finds where each block starts, and `scatter` packs them, in their order.
// On a CPU, `gather` does the work of all three.

static inline bool passes_box(float3 p, float3 low, float3 high, int negative) {
    float margin = lesser(lesser(p.x - low.x, high.x - p.x), lesser(p.y - low.y, high.y - p.y));
    bool inside = lesser(margin, lesser(p.z - low.z, high.z - p.z)) >= 0;
    return is_measured(p) & (inside != negative);
}

kernel void mark_box(global const uchar *cloud, int4 layout, global const int *count,
                     global const float *corners, int negative, global uchar *kept) {
    float3 low = vload3(0, corners), high = vload3(1, corners);
    EACH(i, *count) {
        kept[i] = passes_box(position_of(POINT(cloud, i), layout), low, high, negative);
    }
}

// The same for CPUs.
kernel void mark_box_in_batches(global const uchar *cloud, int4 layout, global const int *count,
                                global const float *corners, int negative, global uchar *restrict kept) {
    float3 low = vload3(0, corners), high = vload3(1, corners);
    EACH(number, BLOCKS(*count, BATCH)) {
        int first = number * BATCH, size = min(*count - first, BATCH);
        Batch batch;
        read_batch(POINT(cloud, first), layout, size, &batch);
        IN_VECTORS for (int n = 0; n < size; n++)
            kept[first + n] = passes_box(position_in(&batch, n), low, high, negative);
    }
}

// `field` is an offset and a PointField type.
kernel void mark_range(global const uchar *cloud, int4 layout, global const int *count, int2 field,
                       float2 limits, int negative, global uchar *kept) {
    EACH(i, *count) {
        float value = number_at(POINT(cloud, i) + field.x, field.y);
        bool inside = value >= limits.x && value <= limits.y;
        kept[i] = is_measured(position_of(POINT(cloud, i), layout)) && is_finite(value) && inside != negative;
    }
}

// A kept point's mark becomes its number in its block, counted from 1.
kernel void rank(global uchar *kept, global const int *count, global int *totals) {
    int points = *count;
    EACH(block, BLOCKS(points, BLOCK)) {
        int total = 0, end = min(points, (block + 1) * BLOCK);
        for (int i = block * BLOCK; i < end; i++) {
            int keep = kept[i];
            total += keep;
            kept[i] = keep * total;
        }
        totals[block] = total;
    }
}

// Replaces each block's total by the sum of those before it.
kernel void accumulate(global int *totals, global const int *count, int block_size, global int *sum) {
    local int shares[SCAN_ITEMS];
    int item = get_local_id(0), blocks = BLOCKS(*count, block_size), total = 0;
    EACH(block, blocks) {
        total += totals[block];
    }
    shares[item] = total;
    barrier(CLK_LOCAL_MEM_FENCE);
    int start = 0;
    for (int earlier = 0; earlier < item; earlier++)
        start += shares[earlier];
    EACH(block, blocks) {
        int own = totals[block];
        totals[block] = start;
        start += own;
    }
    if (item == get_local_size(0) - 1)
        *sum = start;
}

kernel void scatter(global const uchar *cloud, int4 layout, global const int *count, global const uchar *kept,
                    global const int *starts, global uchar *out) {
    EACH(i, *count) {
        if (kept[i])
            copy_point(POINT(cloud, i), POINT(out, starts[(uint)i / BLOCK] + kept[i] - 1), layout.w);
    }
}

// Counting the marks before its own share costs a work-item less than two more launches would.
// Neighbours mostly stay or go together, so it looks at eight marks at once.
kernel void gather(global const uchar *cloud, int4 layout, global const int *count, global const uchar *kept,
                   global int *total, global uchar *out) {
    const ulong all_kept = 0x0101010101010101ul;
    global const ulong *eights = (global const ulong *)kept;
    int points = *count, item = get_global_id(0), items = get_global_size(0);
    int start = (long)points * item / items & -8, end = (long)points * (item + 1) / items;
    if (item < items - 1)
        end &= -8;
    int packed = 0;
    for (int n = 0; n < start / 8; n++)
        packed += eights[n] * all_kept >> 56;
    for (int first = start; first < end; first += 8) {
        if (first + 8 <= end && eights[first / 8] == all_kept) {
            prefetch_ahead(POINT(cloud, first));
            prefetch_ahead(POINT(out, packed));
            copy_point(POINT(cloud, first), POINT(out, packed), 8 * layout.w);
            packed += 8;
            continue;
        }
        for (int i = first; i < first + 8 && i < end; i++)
            if (kept[i])
                copy_point(POINT(cloud, i), POINT(out, packed++), layout.w);
    }
    if (item == items - 1)
        *total = packed;
}

// In place of packing: the points that go stay where they are, with NaN for their position.
kernel void blank(global const uchar *cloud, int4 layout, global const int *count, global const uchar *kept,
                  global uchar *out) {
    EACH(i, *count) {
        copy_point(POINT(cloud, i), POINT(out, i), layout.w);
        if (!kept[i])
            put_position(POINT(out, i), layout, (float3)(NAN));
    }
}

#include "voxel.h"
