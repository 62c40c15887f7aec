// What each point of a scan touches in the map, under each of several poses. evidence.py weighs the answers.

#include "voxels.h"
#include "state.h"
#include "scan.h"

// A point is UNMAPPED if no coarse voxel holds it. It is NEAR a surface within twice the tolerance.
enum { UNMAPPED, OUTLIER, NEAR, INLIER };

// The parts along one axis that are within `margin` of `at`. A part's bit is `step` above the one before.
INLINE uint parts_near(float at, float margin, float cell, int step) {
    uint bits = 0;
    UNROLL for (int part = 0; part < 3; part++)
        if (at + margin > part * cell / 3 && at - margin < (part + 1) * cell / 3)
            bits |= 1u << (part * step);
    return bits;
}

INLINE bool occupies(uint occupied, float3 inside, float margin, float cell) {
    uint x = parts_near(inside.x, margin, cell, 1);
    uint y = parts_near(inside.y, margin, cell, 3);
    uint z = parts_near(inside.z, margin, cell, 9);
    return (occupied & (x * y * z)) != 0; // the product has a bit for each combination
}

// A contact is the normal of the flat surface that the point meets, if any, and then the point's class.
// The normal of a surface that the point misses faces the point.
INLINE float4 contact(Map map, Placed point, Stage stage, int coarse) {
    float3 met = 0;
    bool has_voxel = false, near = false;
    for (int neighbour = 0; neighbour < 7; neighbour++) {
        int3 offset = offset_of(neighbour);
        int found = find(map, key_of(point.cell + offset, 0));
        if (found < 0)
            continue;
        has_voxel |= neighbour == 0;
        global const Voxel *voxel = map.voxels + found;
        float3 inside = point.inside - (float3)(offset.x, offset.y, offset.z) * stage.cell;
        float3 facing = triple(voxel->facing);
        float height = inner(facing, inside - triple(voxel->normal)), across = fabs(height);
        // A flat surface is taken to continue into a cell that has no voxel, since thin maps have holes.
        bool continues = !has_voxel && inner(facing, facing) > 0;
        float margin = stage.tolerance;
        if (across < margin && (continues || occupies(voxel->occupied, inside, margin, stage.cell)))
            return (float4)(facing.x, facing.y, facing.z, INLIER);
        margin *= 2;
        near |= across < margin && (continues || occupies(voxel->occupied, inside, margin, stage.cell));
        if (neighbour == 0 || continues)
            met = height < 0 ? -facing : facing;
    }
    if (near)
        return (float4)(met.x, met.y, met.z, NEAR);
    bool mapped = has_voxel || find(map, key_of(point.cell >> coarse, coarse)) >= 0;
    return (float4)(met.x, met.y, met.z, mapped ? OUTLIER : UNMAPPED);
}

// A work-item for each point under each pose. `poses` and `anchors` are as in a State.
kernel void ndt_contacts(global const Voxel *voxels, global const uint *starts, uint buckets,
                         constant Stage *stages, int rating, int coarse, global const float *points, int count,
                         float3 pivot, global const float *poses, global const int *anchors, int total,
                         global float4 *contacts) {
    int index = get_global_id(0);
    if (index >= total)
        return;
    int hypothesis = index / count;
    float pose[12];
    UNROLL for (int i = 0; i < 12; i++) pose[i] = poses[12 * hypothesis + i];
    int3 anchor = (int3)(anchors[3 * hypothesis], anchors[3 * hypothesis + 1], anchors[3 * hypothesis + 2]);
    Map map = {voxels, starts, buckets};
    Placed point;
    if (place(scan_of(points, count, pivot), index % count, 1, pose, anchor, stages[rating], &point))
        contacts[index] = contact(map, point, stages[rating], coarse);
    else
        contacts[index] = (float4)(0, 0, 0, UNMAPPED);
}
