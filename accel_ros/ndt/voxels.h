// The map: normal distributions in a hash table, as voxels.py lays them out.

#define INLINE static inline __attribute__((always_inline))
#define UNROLL _Pragma("unroll")

// A distribution is nine numbers: its mean, then the upper triangle of its precision matrix.
// The mean is measured from the cell's low corner, so its accuracy is the same all over the Earth.
enum { X, Y, Z, XX, XY, XZ, YY, YZ, ZZ, NORMAL };

typedef struct {
    int x, y, z; // z also carries the level: see `key_of`
    float normal[NORMAL];
    float facing[3]; // the unit normal of a flat voxel's surface, else zero
    uint occupied;   // a bit for each of its 3 x 3 x 3 parts that the map fills; x counts fastest
} __attribute__((aligned(16))) Voxel;

typedef struct {
    global const Voxel *voxels; // sorted by bucket
    global const uint *starts;  // of each bucket, and the end of the last
    uint buckets;
} Map;

// A cell, then the 6 that share a face with it, the 12 that share an edge and the 8 that share a corner.
#define AROUND 27
constant int OFFSETS[AROUND][3] = {
    {0, 0, 0},   {-1, 0, 0},  {1, 0, 0},   {0, -1, 0},  {0, 1, 0},    {0, 0, -1},  {0, 0, 1},
    {-1, -1, 0}, {1, -1, 0},  {-1, 1, 0},  {1, 1, 0},   {-1, 0, -1},  {1, 0, -1},  {-1, 0, 1},
    {1, 0, 1},   {0, -1, -1}, {0, 1, -1},  {0, -1, 1},  {0, 1, 1},    {-1, -1, -1}, {1, -1, -1},
    {-1, 1, -1}, {1, 1, -1},  {-1, -1, 1}, {1, -1, 1},  {-1, 1, 1},   {1, 1, 1},
};

INLINE int3 offset_of(int neighbour) {
    return (int3)(OFFSETS[neighbour][0], OFFSETS[neighbour][1], OFFSETS[neighbour][2]);
}

INLINE int3 key_of(int3 cell, int level) { return (int3)(cell.x, cell.y, 4 * cell.z + level); }

INLINE uint hash(int3 key) {
    uint mixed = (uint)key.x * 0x8da6b343u + (uint)key.y * 0xd8163841u + (uint)key.z * 0xcb1ab31fu;
    return (mixed ^ mixed >> 15) * 0x9e3779b1u;
}

// The index of the voxel with this key, or -1.
INLINE int find(Map map, int3 key) {
    uint bucket = (ulong)hash(key) * map.buckets >> 32;
    for (uint i = map.starts[bucket], end = map.starts[bucket + 1]; i < end; i++) {
        global const Voxel *voxel = map.voxels + i;
        if ((voxel->x == key.x) & (voxel->y == key.y) & (voxel->z == key.z))
            return i;
    }
    return -1;
}
