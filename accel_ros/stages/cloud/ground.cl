// Finds the ground in a cloud whose z axis points up. ground.py describes the method.

#pragma OPENCL FP_CONTRACT OFF

#include "point.h"

// As in ground.py.
#define SECTORS 192
#define RINGS 160
#define LAYERS 16 // of a cell, each LAYER high. Heights that are LAYERS apart share one.
#define SEEDS 4   // in each sector
#define PLANES 256

#define LAYER 0.25f        // m
#define RINGS_PER_ROOT 12  // ring = this * sqrt(range): 0.17 m wide at 1 m, and 1.2 m at 50 m
#define HEADROOM 1.2f      // m; what is higher above a surface, such as a ceiling, does not stand on it
#define ROUGHNESS 0.08f    // m; a point this near the expected height is ground, even at an obstacle's foot
#define BEND 0.03f         // the change of slope that is taken on trust
#define BASELINE 1.5f      // m over which the slope is measured
#define PROBATION 3.0f     // m that a surprising surface must last before it is trusted
#define NONE INFINITY

// The sectors divide a diamond evenly, which spares an arc tangent. This is a sector's unit vector.
static inline float2 direction_of(int sector) {
    float turn = (sector + 0.5f) * (4.0f / SECTORS), x = fabs(turn - 2) - 1, y = 1 - fabs(x);
    return (float2)(x, turn < 2 ? y : -y) / sqrt(x * x + y * y);
}

// The cell of a point, and in `along` how far through its ring the point lies.
static inline int cell_of(float3 p, float *along) {
    float x = p.x / greater(fabs(p.x) + fabs(p.y), 1e-6f), turn = p.y >= 0 ? 1 - x : 3 + x;
    float ring = lesser(RINGS_PER_ROOT * sqrt(sqrt(p.x * p.x + p.y * p.y)), RINGS - 0.5f);
    *along = ring - (int)ring;
    return clamp((int)(turn * (SECTORS / 4)), 0, SECTORS - 1) * RINGS + (int)ring;
}

static inline float range_of(float ring) { return ring * ring / (RINGS_PER_ROOT * RINGS_PER_ROOT); }

// A layer keeps its lowest point, as a key that is larger the lower the point is. 0 is an empty layer.
#define KEY_TOP 4000.0f // m
static inline uint key_of(float z, float along) { return (uint)((KEY_TOP - z) * 1024) << 8 | (uint)(along * 255); }

static inline float height_of(uint key) { return KEY_TOP - (key >> 8) / 1024.0f; }

// `layers` starts as zeros.
kernel void lowest_points(global const uchar *cloud, int4 layout, global const int *count, global uint *layers) {
    EACH(i, *count) {
        float3 p = position_of(POINT(cloud, i), layout);
        if (!is_measured(p) || fabs(p.z) > KEY_TOP - 1)
            continue;
        float along;
        int cell = cell_of(p, &along);
        global uint *layer = layers + cell * LAYERS + (int)((p.z + KEY_TOP) / LAYER) % LAYERS;
        keep_largest(layer, key_of(p.z, along));
    }
}

// A surface in a cell. It is `bare` if nothing higher than a step stands on it.
typedef struct {
    float range, z;
    bool bare;
} Surface;

// Fills `found` with the surfaces of a cell, the lowest first, and gives their number.
static inline int surfaces_of(global const uint *layers, int sector, int ring, float step, Surface *found) {
    int count = 0;
    for (int layer = 0; layer < LAYERS; layer++) {
        uint key = layers[(sector * RINGS + ring) * LAYERS + layer];
        if (!key)
            continue;
        Surface surface = {range_of(ring + (key & 255) / 255.0f), height_of(key), true};
        int place = count++;
        for (; place > 0 && found[place - 1].z > surface.z; place--)
            found[place] = found[place - 1];
        found[place] = surface;
    }
    for (int low = 0; low < count; low++)
        for (int high = low + 1; high < count; high++)
            if (found[high].z - found[low].z > step && found[high].z - found[low].z < HEADROOM)
                found[low].bare = false;
    return count;
}

// The nearest cells of each sector whose lowest surface is bare. A missing seed has the height NONE.
kernel void find_seeds(global const uint *layers, float max_step, global float4 *seeds) {
    EACH(sector, SECTORS) {
        int count = 0;
        for (int ring = 0; ring < RINGS && count < SEEDS; ring++) {
            Surface found[LAYERS];
            if (surfaces_of(layers, sector, ring, max_step, found) && found[0].bare)
                seeds[sector * SEEDS + count++] = (float4)(direction_of(sector) * found[0].range, found[0].z, 0);
        }
        for (; count < SEEDS; count++)
            seeds[sector * SEEDS + count] = (float4)(0, 0, NONE, 0);
    }
}

// The first seed that exists, from a place that `number` scatters.
static inline float4 some_seed(global const float4 *seeds, uint number) {
    uint place = slot_of(number, 1, 2, SECTORS * SEEDS);
    for (int tries = 0; tries < SECTORS * SEEDS && seeds[place].z == NONE; tries++)
        place = (place + 293) % (SECTORS * SEEDS); // 293 and the number of seeds have no common factor
    return seeds[place];
}

// Plane number `n`, as its slopes along x and y and its height at the origin. Every fourth one is level.
static inline float3 plane_of(global const float4 *seeds, int n) {
    float4 a = some_seed(seeds, 3 * n);
    if (n % 4 == 0 || a.z == NONE)
        return (float3)(0, 0, a.z);
    float4 u = some_seed(seeds, 3 * n + 1) - a, v = some_seed(seeds, 3 * n + 2) - a;
    float2 slopes = (float2)(u.z * v.y - v.z * u.y, u.x * v.z - v.x * u.z) / (u.x * v.y - v.x * u.y);
    return (float3)(slopes, a.z - slopes.x * a.x - slopes.y * a.y);
}

// `best` starts as 0, and ends as the best plane's score and number. `heights` bound its height at the origin.
kernel void choose_plane(global const float4 *seeds, float2 heights, float max_slope, global uint *best) {
    EACH(n, PLANES) {
        float3 plane = plane_of(seeds, n);
        bool gentle = plane.x * plane.x + plane.y * plane.y <= max_slope * max_slope;
        if (!(gentle && plane.z >= heights.x && plane.z <= heights.y))
            continue;
        // A seed well below counts against a plane, so the floor beats a table, and a few reflections do not.
        int on = 0, below = 0;
        for (int seed = 0; seed < SECTORS * SEEDS; seed++) {
            float4 p = seeds[seed];
            float above = p.z - (plane.x * p.x + plane.y * p.y + plane.z);
            on += fabs(above) <= ROUGHNESS;
            below += above < -3 * ROUGHNESS;
        }
        uint score = 2 * SECTORS * SEEDS + on - 2 * below;
        if (on >= 3)
            atomic_max(best, score * PLANES + PLANES - 1 - n);
    }
}

// The ground along a sector, as far as it has been followed: a place on it, and the slope that led there.
typedef struct {
    float range, z, slope;
    float slope_range, slope_z; // where the slope is being measured from
    int samples;
} Track;

// How far a surface is above or below what the track expects, which is to go on level or at its slope.
static inline float surprise(Track track, Surface surface) {
    float sloped = track.z + track.slope * (surface.range - track.range);
    return surface.z - clamp(surface.z, fmin(track.z, sloped), fmax(track.z, sloped));
}

static inline bool continues(Track track, Surface surface, float max_step) {
    float allowed = (surface.bare ? max_step : ROUGHNESS) + BEND * (surface.range - track.range);
    return fabs(surprise(track, surface)) <= allowed;
}

// A flight of steps is no ramp, so the climb since the slope's baseline began is limited too.
static inline bool is_gentle(Track track, Surface surface, float max_slope, float max_step) {
    return fabs(surface.z - track.slope_z) <= max_step + max_slope * (surface.range - track.slope_range);
}

static inline Track extended(Track track, Surface surface, float max_slope) {
    track.range = surface.range;
    track.z = surface.z;
    track.samples++;
    if (surface.range - track.slope_range >= BASELINE) {
        track.slope = clamp((surface.z - track.slope_z) / (surface.range - track.slope_range), -max_slope, max_slope);
        track.slope_range = surface.range;
        track.slope_z = surface.z;
    }
    return track;
}

// Follows the ground outwards, and gives each cell its height. `measured` marks the cells where it was seen.
// If no plane won, it starts level at the height `assumed`. Where that is -NONE, there is no ground.
kernel void follow_ground(global const uint *layers, global const float4 *seeds, global const uint *best,
                          float assumed, float max_slope, float max_step, global float *heights,
                          global uchar *measured) {
    float3 plane = *best ? plane_of(seeds, PLANES - 1 - *best % PLANES) : (float3)(0, 0, assumed);
    EACH(sector, SECTORS) {
        float2 direction = direction_of(sector), samples[RINGS + 1]; // each a range and a height
        Track trusted = {0, plane.z, plane.x * direction.x + plane.y * direction.y, 0, plane.z, 1};
        Track latest = trusted; // ahead of `trusted` while a surprising surface is on probation
        samples[0] = (float2)(0, plane.z);
        bool hidden = false; // behind an obstacle, a higher surface is more likely its top than a ramp
        for (int ring = 0; ring < RINGS && plane.z > -NONE; ring++) {
            Surface found[LAYERS];
            int count = surfaces_of(layers, sector, ring, max_step, found), chosen = -1;
            for (int n = 0; n < count && chosen < 0; n++) {
                if (continues(trusted, found[n], max_step) && is_gentle(trusted, found[n], max_slope, max_step)) {
                    chosen = n;
                    latest = trusted = extended(trusted, found[n], max_slope); // what was on probation goes
                }
            }
            for (int n = 0; n < count && chosen < 0; n++) {
                float gap = found[n].range - latest.range, rise = surprise(latest, found[n]);
                bool may_climb = !hidden && latest.samples > 1 && rise <= max_step + max_slope * fmin(gap, 2.0f);
                bool bends = found[n].bare && (rise < 0 || may_climb);
                if ((bends || continues(latest, found[n], max_step)) && is_gentle(latest, found[n], max_slope, max_step)) {
                    chosen = n;
                    latest = extended(latest, found[n], max_slope);
                    if (latest.samples == trusted.samples + 1) // one sample makes no slope
                        latest.slope = trusted.slope;
                }
            }
            if (chosen >= 0) {
                samples[latest.samples - 1] = (float2)(latest.range, latest.z);
                if (latest.samples > trusted.samples + 1 && latest.range - samples[trusted.samples].x > PROBATION)
                    trusted = latest;
                hidden = !found[chosen].bare;
            } else if (count) {
                hidden |= found[count - 1].z > latest.z && found[0].z < latest.z + HEADROOM;
            }
        }
        // One surprising sample that nothing follows is more likely a low obstacle than ground.
        Track last = latest.samples > trusted.samples + 1 ? latest : trusted;
        int before = 0;
        for (int ring = 0; ring < RINGS; ring++) {
            float range = range_of(ring + 0.5f);
            while (before + 1 < last.samples && samples[before + 1].x < range_of(ring + 1))
                before++;
            float2 a = samples[before];
            bool seen = before > 0 && a.x >= range_of(ring);
            float z = a.y + fmin(last.slope, 0.0f) * (range - a.x);
            if (before + 1 < last.samples) {
                float2 b = samples[before + 1];
                z = a.y + (b.y - a.y) * (range - a.x) / fmax(b.x - a.x, 1e-3f);
            }
            heights[sector * RINGS + ring] = seen ? a.y : z;
            measured[sector * RINGS + ring] = seen;
        }
    }
}

// A cell's height is its lowest point's. A slope or a kerb within it reaches the height of a cell beside it.
kernel void ground_tops(global const float *heights, global const uchar *measured, float max_slope,
                        float max_step, global float *tops) {
    EACH(cell, SECTORS * RINGS) {
        int sector = cell / RINGS, ring = cell % RINGS;
        float own = heights[cell], top = own;
        for (int across = SECTORS - 1; across <= SECTORS + 1; across++)
            for (int along = max(ring - 1, 0); along <= min(ring + 1, RINGS - 1); along++) {
                int other = (sector + across) % SECTORS * RINGS + along;
                if (measured[other] || (measured[cell] && across == SECTORS))
                    top = greater(top, heights[other]);
            }
        tops[cell] = fmin(top, own + max_step + max_slope * (range_of(ring + 1) - range_of(ring)));
    }
}

// What lies below the ground, such as a reflection or a ditch, counts as ground.
kernel void mark_ground(global const uchar *cloud, int4 layout, global const int *count, global const float *tops,
                        float thickness, int negative, global uchar *kept) {
    EACH(i, *count) {
        float3 p = position_of(POINT(cloud, i), layout);
        float along;
        kept[i] = is_measured(p) && (p.z > tops[cell_of(p, &along)] + thickness) != negative;
    }
}
