// The NDT score of a point and its derivatives (Magnusson, 2009, chapter 6), for any schedule.
// The schedule defines `real` (float for one voxel at a time, or a vector with a voxel in each lane),
// ONE (a `real` whose lanes add up to 1) and `decay`.

#include "scan.h"

#define FAINT 20.0f // a density under exp(-FAINT) counts as none

INLINE real decay(real x); // exp(-x)

// The density at a point, with the gradient and Hessian of its negative in the point's position.
typedef struct {
    real score, x, y, z, xx, xy, xz, yy, yz, zz;
} Pull;

// `normal` has its mean measured from the corner of the point's cell. Sets `q` to precision * (point - mean).
INLINE real density(const real *normal, float3 inside, real *q) {
    real x = inside.x - normal[X], y = inside.y - normal[Y], z = inside.z - normal[Z];
    q[X] = normal[XX] * x + normal[XY] * y + normal[XZ] * z;
    q[Y] = normal[XY] * x + normal[YY] * y + normal[YZ] * z;
    q[Z] = normal[XZ] * x + normal[YZ] * y + normal[ZZ] * z;
    real exponent = 0.5f * (q[X] * x + q[Y] * y + q[Z] * z);
    return exponent < FAINT ? decay(exponent) : (real)0;
}

// Autoware rates a point by the voxels whose mean is within one cell's width of it.
INLINE real density_if_near(const real *normal, float3 inside, float cell, real *near) {
    real x = inside.x - normal[X], y = inside.y - normal[Y], z = inside.z - normal[Z], q[3];
    *near = x * x + y * y + z * z < cell * cell ? (real)1 : (real)0;
    return *near * density(normal, inside, q);
}

INLINE void add_voxel(Pull *pull, const real *normal, float3 inside) {
    real q[3], e = density(normal, inside, q);
    real x = e * q[X], y = e * q[Y], z = e * q[Z];
    pull->score += e, pull->x += x, pull->y += y, pull->z += z;
    pull->xx += e * normal[XX] - x * q[X], pull->xy += e * normal[XY] - x * q[Y];
    pull->xz += e * normal[XZ] - x * q[Z], pull->yy += e * normal[YY] - y * q[Y];
    pull->yz += e * normal[YZ] - y * q[Z], pull->zz += e * normal[ZZ] - z * q[Z];
}

// The chain rule, from the point's position to the pose: a rotation w moves the point by w x r + w x (w x r) / 2.
INLINE void add_point(real *sums, Pull p, float3 r) {
    real *g = sums + GRADIENT, *h = sums + HESSIAN;
    sums[SCORE] += p.score;
    sums[LEVER] += p.score * (r.x * r.x + r.y * r.y + r.z * r.z);
    g[0] += p.x, g[1] += p.y, g[2] += p.z;
    g[3] += r.y * p.z - r.z * p.y, g[4] += r.z * p.x - r.x * p.z, g[5] += r.x * p.y - r.y * p.x;
    // Translation along x, y or z against rotation about u, v or w.
    real xu = r.y * p.xz - r.z * p.xy, xv = r.z * p.xx - r.x * p.xz, xw = r.x * p.xy - r.y * p.xx;
    real yu = r.y * p.yz - r.z * p.yy, yv = r.z * p.xy - r.x * p.yz, yw = r.x * p.yy - r.y * p.xy;
    real zu = r.y * p.zz - r.z * p.yz, zv = r.z * p.xz - r.x * p.zz, zw = r.x * p.yz - r.y * p.xz;
    h[0] += p.xx, h[1] += p.xy, h[2] += p.xz, h[3] += xu, h[4] += xv, h[5] += xw;
    h[6] += p.yy, h[7] += p.yz, h[8] += yu, h[9] += yv, h[10] += yw;
    h[11] += p.zz, h[12] += zu, h[13] += zv, h[14] += zw;
    real x = 0.5f * p.x, y = 0.5f * p.y, z = 0.5f * p.z;
    h[15] += r.y * (zu - p.y) - r.z * (yu + p.z);
    h[16] += r.y * (zv + x) - r.z * yv + r.x * y;
    h[17] += r.y * zw - r.z * (yw - x) + r.x * z;
    h[18] += r.z * (xv - p.z) - r.x * (zv + p.x);
    h[19] += r.z * (xw + y) - r.x * zw + r.y * z;
    h[20] += r.x * (yw - p.x) - r.y * (xw + p.y);
}

// What a sample of the points says for or against the pose. A point in or beside a flat voxel has met a
// surface, and that surface holds it if it lies within the tolerance. MET sums n n' over the surfaces'
// normals; HELD sums J'n n'J, the stiffness of point-to-plane distances. rating.h compares them.
INLINE void add_evidence(real *sums, Map map, Placed point, Stage stage) {
    if (point.speaks_for == 0)
        return;
    // Its own voxel answers for a point. One across a face may too, if the point touches it or has no voxel.
    float3 n = 0;
    float nearest = INFINITY;
    bool holds = false;
    for (int neighbour = 0; neighbour < 7 && !holds; neighbour++) {
        int3 offset = offset_of(neighbour);
        float3 way = (float3)(offset.x, offset.y, offset.z), inside = point.inside - way * stage.cell;
        bool touches = inner(way, point.inside - stage.cell / 2) > stage.cell / 2 - stage.tolerance;
        int found = touches || nearest > 0 ? find(map, key_of(point.cell + offset, stage.level)) : -1;
        if (found < 0)
            continue;
        float3 apart = inside - triple(map.voxels[found].normal), facing = triple(map.voxels[found].facing);
        float squared = neighbour ? inner(apart, apart) : 0, across = inner(facing, apart);
        holds = inner(facing, facing) > 0 && across * across < stage.tolerance * stage.tolerance;
        if (holds || squared < nearest)
            n = facing, nearest = squared;
    }
    float outer[6] = {n.x * n.x, n.x * n.y, n.x * n.z, n.y * n.y, n.y * n.z, n.z * n.z};
    UNROLL for (int i = 0; i < 6; i++) sums[MET + i] += ONE * (point.speaks_for * outer[i]);
    real w = ONE * (holds ? point.speaks_for : 0);
    Pull held = {0, 0, 0, 0, w * outer[0], w * outer[1], w * outer[2],
                 w * outer[3], w * outer[4], w * outer[5]};
    add_point(sums, held, point.lever);
}
