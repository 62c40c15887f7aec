// Filters for clouds. Each kernel has a work-item for each point.

#pragma OPENCL FP_CONTRACT OFF

#include "point.h"

#define BLOCK 64   // points that `rank` numbers in one work-item; as in selection.py
#define SCAN_ITEMS 256 // at most, in the one work-group of `accumulate`; as in selection.py
#define DROPPED -1 // in `kept`

kernel void positions(global const uchar *cloud, int4 layout, int count, global float *out) {
    int i = get_global_id(0);
    if (i < count)
        vstore3(position_of(POINT(cloud, i), layout), i, out);
}

static inline float3 turned(float3 p, float4 x, float4 y, float4 z) {
    return (float3)(x.x, y.x, z.x) * p.x + (float3)(x.y, y.y, z.y) * p.y + (float3)(x.z, y.z, z.z) * p.z;
}

// `pose` is a 4 x 4 matrix, by rows. `normals` are the offsets of a normal, or negative.
kernel void transform(global const uchar *cloud, int4 layout, global const int *count,
                      global const float *pose, int4 normals, global uchar *out) {
    EACH_POINT;
    float4 x = vload4(0, pose), y = vload4(1, pose), z = vload4(2, pose);
    copy_point(POINT(cloud, i), POINT(out, i), layout.w);
    float3 p = position_of(POINT(cloud, i), layout);
    if (is_measured(p))
        put_position(POINT(out, i), layout, turned(p, x, y, z) + (float3)(x.w, y.w, z.w));
    if (normals.x >= 0)
        put_position(POINT(out, i), normals, turned(position_of(POINT(cloud, i), normals), x, y, z));
}

// Selection. A filter marks points in `kept`, `rank` numbers them within blocks, `accumulate` finds
// where each block starts, and `gather` packs them, in order.

kernel void mark_box(global const uchar *cloud, int4 layout, global const int *count, float3 low, float3 high,
                     int negative, global int *kept) {
    EACH_POINT;
    float3 p = position_of(POINT(cloud, i), layout);
    int3 within = (p >= low) & (p <= high);
    bool inside = within.x & within.y & within.z;
    kept[i] = is_measured(p) && inside != negative ? 0 : DROPPED;
}

kernel void rank(global int *kept, global const int *count, global int *totals) {
    int i = get_global_id(0), points = *count;
    if (i * BLOCK >= points)
        return;
    int total = 0;
    for (int point = i * BLOCK; point < min(points, (i + 1) * BLOCK); point++) {
        bool keep = kept[point] != DROPPED;
        kept[point] = keep ? total : DROPPED;
        total += keep;
    }
    totals[i] = total;
}

// Replaces each block's total by the sum of those before it. Each work-item takes a run of blocks.
kernel void accumulate(global int *totals, global const int *count, global int *sum) {
    local int runs[SCAN_ITEMS];
    int item = get_local_id(0), items = get_local_size(0);
    int blocks = (*count + BLOCK - 1) / BLOCK, length = (blocks + items - 1) / items;
    int first = item * length, end = min(first + length, blocks);
    int total = 0;
    for (int block = first; block < end; block++)
        total += totals[block];
    runs[item] = total;
    barrier(CLK_LOCAL_MEM_FENCE);
    int start = 0;
    for (int earlier = 0; earlier < item; earlier++)
        start += runs[earlier];
    for (int block = first; block < end; block++) {
        int own = totals[block];
        totals[block] = start;
        start += own;
    }
    if (item == items - 1)
        *sum = start;
}

kernel void gather(global const uchar *cloud, int4 layout, global const int *count, global const int *kept,
                   global const int *starts, global uchar *out) {
    EACH_POINT;
    if (kept[i] != DROPPED)
        copy_point(POINT(cloud, i), POINT(out, starts[i / BLOCK] + kept[i]), layout.w);
}

kernel void blank(global const uchar *cloud, int4 layout, global const int *count, global const int *kept,
                  global uchar *out) {
    EACH_POINT;
    copy_point(POINT(cloud, i), POINT(out, i), layout.w);
    if (kept[i] == DROPPED)
        put_position(POINT(out, i), layout, (float3)(NAN));
}

// The voxel grid. `link` chains each voxel's points into a list, whose order depends on timing.
// The result does not: a voxel takes the place of its first point, and its sums are of integers.
// Lists hold 1 + a point's index, and end with 0.

// Cells stay floats, so no cloud is too large for its leaf. The fourth number is 0 for a point to leave out.
kernel void locate(global const uchar *cloud, int4 layout, global const int *count, float3 per_metre,
                   int2 field, float2 limits, int negative, global float4 *cells, global int *kept,
                   global int *heads) {
    EACH_POINT;
    heads[2 * i] = heads[2 * i + 1] = 0;
    float3 p = position_of(POINT(cloud, i), layout);
    bool wanted = is_measured(p);
    if (field.x >= 0) {
        float value = number_at(POINT(cloud, i) + field.x, field.y);
        wanted &= negative ? value <= limits.x || value >= limits.y : value >= limits.x && value <= limits.y;
    }
    cells[i] = (float4)(floor(p * per_metre) + 0.0f, wanted); // adding 0 turns -0 into 0
    kept[i] = DROPPED;
}

// `heads` is a hash table of two slots for each point.
// A slot, once taken, always holds some point of the same voxel.
kernel void link(global const float4 *cells, global const int *count, global int *heads, global int *slot_of,
                 global int *next) {
    EACH_POINT;
    float4 cell = cells[i];
    slot_of[i] = DROPPED;
    if (cell.w == 0)
        return;
    uint slots = 2 * *count;
    uint4 bits = as_uint4(cell);
    bits ^= bits >> 15;
    uint mixed = bits.x * 0x8da6b343u + bits.y * 0xd8163841u + bits.z * 0xcb1ab31fu;
    uint slot = (ulong)((mixed ^ mixed >> 15) * 0x9e3779b1u) * slots >> 32;
    for (;; slot = slot + 1 < slots ? slot + 1 : 0) {
        int head = atomic_cmpxchg(heads + slot, 0, i + 1);
        float4 other = head ? cells[head - 1] : cell;
        if ((other.x == cell.x) & (other.y == cell.y) & (other.z == cell.z)) {
            next[i] = head ? atomic_xchg(heads + slot, i + 1) : 0;
            slot_of[i] = slot;
            return;
        }
    }
}

kernel void mark_voxels(global const int *heads, global const int *slot_of, global const int *next,
                        global const int *count, int min_points, global int *kept) {
    EACH_POINT;
    if (slot_of[i] == DROPPED || heads[slot_of[i]] != i + 1)
        return;
    int first = i, members = 0;
    for (int member = i + 1; member; member = next[member - 1])
        first = min(first, member - 1), members++;
    if (members >= min_points)
        kept[first] = 0;
}

// Four channels of one type, with NaN and infinity as 0. `finite` counts the other values.
static inline float4 channels_at(global const uchar *point, int4 offsets, int type, int4 *finite) {
    float4 values = type == UINT8
        ? (float4)(point[offsets.x], point[offsets.y], point[offsets.z], point[offsets.w])
        : (float4)(position_of(point, offsets), float_at(point + offsets.w));
    int4 mask = (as_int4(values) & 0x7fffffff) < 0x7f800000;
    *finite -= mask;
    return as_float4(as_int4(values) & mask);
}

// Each voxel gets its first point, with each channel's mean. A row of `channels` is 4 offsets and a type.
kernel void average(global const uchar *cloud, int4 layout, global const int *count, global const int *kept,
                    global const int *starts, global const int *heads, global const int *slot_of,
                    global const int *next, global const int *channels, int rows, global uchar *out) {
    EACH_POINT;
    if (kept[i] == DROPPED)
        return;
    global uchar *voxel = POINT(out, starts[i / BLOCK] + kept[i]);
    copy_point(POINT(cloud, i), voxel, layout.w);
    int head = heads[slot_of[i]];
    if (!next[head - 1])
        return;
    for (global const int *row = channels; row < channels + 5 * rows; row += 5) {
        int4 offsets = vload4(0, row), finite = 0, unused = 0, exponent = 40;
        for (int member = head; member; member = next[member - 1]) {
            int4 own = as_int4(channels_at(POINT(cloud, member - 1), offsets, row[4], &finite)) >> 23 & 0xff;
            exponent = own > exponent ? own : exponent;
        }
        // The largest value gets 36 bits, which leaves room for the sum of 2^26 of them.
        float4 scale = as_float4((127 + 35 + 127 - exponent) << 23);
        long sums[4] = {0};
        for (int member = head; member; member = next[member - 1]) {
            float4 v = scale * channels_at(POINT(cloud, member - 1), offsets, row[4], &unused);
            sums[0] += (long)v.x, sums[1] += (long)v.y, sums[2] += (long)v.z, sums[3] += (long)v.w;
        }
        int counts[4] = {finite.x, finite.y, finite.z, finite.w};
        float units[4] = {1 / scale.x, 1 / scale.y, 1 / scale.z, 1 / scale.w};
        for (int channel = 0; channel < 4; channel++) {
            if (!counts[channel])
                continue;
            float mean = (float)(sums[channel] / counts[channel]) * units[channel];
            if (row[4] == UINT8)
                voxel[row[channel]] = mean + 0.5f;
            else
                put_float(voxel + row[channel], mean);
        }
    }
}
