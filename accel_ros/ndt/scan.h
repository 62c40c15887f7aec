// A scan, and where its points fall in the map under a pose.

#define MAX_CELLS 1e6f // a point this far from the rest of its scan is no measurement
#define WITNESSES 4096 // about this many points give evidence

typedef struct {
    global const float *points;
    int count;
    float3 pivot;
    int witness_stride;
} Scan;

// A scan point under a pose.
typedef struct {
    float3 lever;  // from the pivot, along the map's axes
    float3 inside; // from its cell's low corner
    int3 cell;
    float speaks_for; // how many points its evidence stands for; 0 if it is not a witness
} Placed;

// On many processors PoCL cannot inline its own dot and vload3.
INLINE float inner(float3 a, float3 b) { return a.x * b.x + a.y * b.y + a.z * b.z; }
INLINE float3 triple(global const float *p) { return (float3)(p[0], p[1], p[2]); }

INLINE Scan scan_of(global const float *points, int count, float3 pivot) {
    Scan scan = {points, count, pivot, (count - 1) / WITNESSES + 1};
    return scan;
}

// A number under `limit`, spread evenly as `index` counts up.
INLINE int scatter(int index, int limit) { return (ulong)((uint)index * 0x9e3779b1u) * limit >> 32; }

INLINE int stride_of(Scan scan, Stage stage) { return (scan.count - 1) / stage.max_points + 1; }

// Places one point out of each `stride`; not the first of each, which would pick the same rings of a lidar.
// False for a point that is not finite, or is at (0, 0, 0), which is how sensors write "no return".
INLINE bool place(Scan scan, int sample, int stride, const float *pose, int3 anchor, Stage stage,
                  Placed *at) {
    global const float *point = scan.points + 3 * (sample * stride + scatter(sample, stride));
    float x = point[0] - scan.pivot.x, y = point[1] - scan.pivot.y, z = point[2] - scan.pivot.z;
    if (!(x * x + y * y + z * z < MAX_CELLS * MAX_CELLS * stage.cell * stage.cell))
        return false;
    at->lever = (float3)(pose[0], pose[4], pose[8]) * x + (float3)(pose[1], pose[5], pose[9]) * y +
                (float3)(pose[2], pose[6], pose[10]) * z;
    float3 position = at->lever + (float3)(pose[3], pose[7], pose[11]);
    // Adding 1.5 * 2^23 rounds to a whole number, and leaves that number in the low bits.
    float3 rounded = (position * (1 / stage.cell) - 0.5f) + 12582912.0f;
    at->inside = position - (rounded - 12582912.0f) * stage.cell;
    at->cell = as_int3(rounded) - 0x4b400000 + (anchor >> stage.level);
    at->speaks_for = scatter(sample, scan.witness_stride) == 0 ? scan.witness_stride : 0;
    return (point[0] != 0) | (point[1] != 0) | (point[2] != 0);
}
