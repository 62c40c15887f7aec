// Finds the points that have enough neighbours. Points are filed in a hash table of cells, each a little over
// two radii wide, so a point's neighbours lie in at most eight cells. A search ends once it has found enough.

#pragma OPENCL FP_CONTRACT OFF

#include "point.h"

static inline int cell_along(float position, float per_metre) {
    float scaled = lesser(greater(position * per_metre, -1e9f), 1e9f);
    int whole = (int)scaled;
    return whole - (whole > scaled);
}

static inline int3 cell_of(float3 p, float per_metre) {
    return (int3)(cell_along(p.x, per_metre), cell_along(p.y, per_metre), cell_along(p.z, per_metre));
}

// An entry is a position, and the next entry of its slot. Lists hold 1 + a point's index, and end with 0.
typedef struct {
    float x, y, z;
    int next;
} Entry;

// For CPUs, in place of a fill, which would not know how few slots are used.
kernel void clear_slots(global const int *count, global int *restrict heads) {
    EACH(slot, *count) {
        heads[slot] = 0;
    }
}

kernel void file_points(global const uchar *cloud, int4 layout, global const int *count, float per_metre,
                        global int *heads, global Entry *entries) {
    uint slots = *count;
    EACH(i, *count) {
        float3 p = position_of(POINT(cloud, i), layout);
        Entry entry = {NAN, NAN, NAN, 0};
        if (is_measured(p)) {
            int3 cell = cell_of(p, per_metre);
            entry.x = p.x, entry.y = p.y, entry.z = p.z;
            entry.next = atomic_xchg(heads + slot_of(cell.x, cell.y, cell.z, slots), i + 1);
        }
        entries[i] = entry;
    }
}

static inline bool is_near(Entry other, float3 p, float square) {
    float x = other.x - p.x, y = other.y - p.y, z = other.z - p.z;
    return x * x + y * y + z * z <= square;
}

// How many more points are `wanted` once a slot has been searched.
static inline int search(global const Entry *entries, int member, float3 p, float square, int wanted) {
    for (; member && wanted > 0; member = entries[member - 1].next)
        wanted -= is_near(entries[member - 1], p, square);
    return wanted;
}

kernel void mark_neighbours(global const uchar *cloud, int4 layout, global const int *count, float per_metre,
                            float radius, int min_neighbours, int negative, global const int *heads,
                            global const Entry *entries, global uchar *kept) {
    uint slots = *count;
    EACH(i, *count) {
        float3 p = position_of(POINT(cloud, i), layout);
        kept[i] = 0;
        if (!is_measured(p))
            continue;
        // In a dense scan, the points before and after this one are enough.
        int near = 0, reach = min(min_neighbours, 16);
        for (int other = max(i - reach, 0), end = min(i + reach + 1, *count); other < end; other++)
            near += is_near(entries[other], p, radius * radius);
        if (near > min_neighbours) {
            kept[i] = !negative;
            continue;
        }
        // Along each axis, the sphere reaches at most one cell beside the point's own.
        int3 own = cell_of(p, per_metre), below = cell_of(p - radius * 1.001f, per_metre);
        int3 beside = below != own ? below : cell_of(p + radius * 1.001f, per_metre);
        uint searched[8];
        int wanted = min_neighbours + 1; // the point finds itself too
        for (int corner = 0; corner < 8 && wanted > 0; corner++) {
            uint slot = slot_of(corner & 1 ? beside.x : own.x, corner & 2 ? beside.y : own.y,
                                corner & 4 ? beside.z : own.z, slots);
            bool again = false; // two corners may be one cell, and two cells may share a slot
            for (int earlier = 0; earlier < corner; earlier++)
                again |= searched[earlier] == slot;
            searched[corner] = slot;
            if (!again)
                wanted = search(entries, heads[slot], p, radius * radius, wanted);
        }
        kept[i] = (wanted <= 0) != negative;
    }
}
