// The CPU's schedule: a work-item for each core, and a point's neighbouring voxels in the lanes of a vector.
// Hash look-ups would cost more than the arithmetic, so each work-item caches them, transposed into lanes.

#define LANES 8
#define ONE (float8)(1, 0, 0, 0, 0, 0, 0, 0)
typedef float8 real;

#include "voxels.h"
#include "optimiser.h"
#include "score.h"

// exp(-x) to 3 parts in a million, for x in [0, 80]. PoCL's own exp is several times slower.
INLINE real decay(real x) {
    real power = -M_LOG2E_F * x, rounded = power + 12582912.0f, f = power - (rounded - 12582912.0f);
    real series = 0.0096763f + f * 0.0013400f;
    series = 1 + f * (0.6931472f + f * (0.2402211f + f * (0.0555033f + f * series)));
    return as_float8(as_uint8(series) + (as_uint8(rounded) << 23));
}

// Up to LANES of the voxels around a cell. Page 0 has the optimiser's neighbours, and later pages the rest.
typedef struct {
    real normal[NORMAL];
    int x, y, z;
    int first; // 1 + the first neighbour that was looked up, so that a cache of zeros is empty
    int next;  // the neighbour that the next page starts at
    int count;
} __attribute__((aligned(64))) Page;

typedef struct {
    Map map;
    global Page *pages;
    uint count;
} Cache;

static void fill(global Page *page, Map map, int3 cell, int level, float width, int first, int end) {
    global float *lanes = (global float *)page->normal;
    for (int i = 0; i < NORMAL; i++) // spare lanes get a voxel that is too far away to count
        page->normal[i] = i == X ? 100 * width : i == XX ? 1 / (width * width) : 0;
    int count = 0, next = first;
    for (; next < end && count < LANES; next++) {
        int3 offset = offset_of(next);
        int found = find(map, key_of(cell + offset, level));
        if (found < 0)
            continue;
        float corner[NORMAL] = {offset.x * width, offset.y * width, offset.z * width};
        UNROLL for (int i = 0; i < NORMAL; i++)
            lanes[i * LANES + count] = map.voxels[found].normal[i] + corner[i];
        count++;
    }
    page->next = next, page->count = count;
}

// The page that holds the neighbours from `first` to at most `end`. Its voxels are copied to `normal`.
INLINE global const Page *fetch(Cache cache, int3 cell, Stage stage, int first, int end, real *normal) {
    int3 key = key_of(cell, stage.level);
    global Page *page = cache.pages + ((ulong)(hash(key) + first * 0x3c6ef372u) * cache.count >> 32);
    if ((page->x != key.x) | (page->y != key.y) | (page->z != key.z) | (page->first != first + 1)) {
        fill(page, cache.map, cell, stage.level, stage.cell, first, end);
        page->x = key.x, page->y = key.y, page->z = key.z, page->first = first + 1;
    }
    UNROLL for (int i = 0; i < NORMAL; i++) normal[i] = page->normal[i];
    return page;
}

INLINE float total(real v) {
    float4 four = v.lo + v.hi;
    return (four.x + four.z) + (four.y + four.w);
}

INLINE real larger(real a, real b) { return a > b ? a : b; }

INLINE real largest(real v) {
    v = larger(v, v.s45670123);
    v = larger(v, v.s23016745);
    return larger(v, v.s10325476);
}

INLINE void linearise(Cache cache, const Placed *points, int count, Stage stage, real *sums) {
    for (int i = 0; i < count; i++) {
        real normal[NORMAL];
        // Adding to -0, unlike adding to 0, compiles to nothing.
        Pull pull = {-0.0f, -0.0f, -0.0f, -0.0f, -0.0f, -0.0f, -0.0f, -0.0f, -0.0f, -0.0f};
        fetch(cache, points[i].cell, stage, 0, stage.neighbours, normal);
        add_voxel(&pull, normal, points[i].inside);
        add_point(sums, pull, points[i].lever);
    }
}

INLINE void rate(Cache cache, const Placed *points, int count, Stage stage, int neighbours, real *sums) {
    for (int i = 0; i < count; i++) {
        real normal[NORMAL], near, nearest = 0, covered = 0;
        for (int first = 0, end = neighbours; first < AROUND; end = AROUND) {
            first = fetch(cache, points[i].cell, stage, first, end, normal)->next;
            real e = density_if_near(normal, points[i].inside, stage.cell, &near);
            sums[SCORE] += e, nearest = larger(nearest, e), covered = larger(covered, near);
        }
        add_evidence(sums, cache.map, points[i], stage);
        sums[NEAREST] += ONE * largest(nearest), sums[COVERED] += ONE * largest(covered);
    }
}

static void pass(Cache cache, Scan scan, const State *state, constant Stage *stages, int chunk, int chunks,
                 global float *out) {
    Stage stage = stages[state->stage];
    int3 anchor = (int3)(state->anchor[0], state->anchor[1], state->anchor[2]);
    int stride = stride_of(scan, stage), samples = scan.count / stride, measured = 0;
    real sums[SUMS] = {0};
    int sample = (long)samples * chunk / chunks, end = (long)samples * (chunk + 1) / chunks;
    while (sample < end) {
        Placed points[64];
        int count = 0;
        for (; sample < end && count < 64; sample++)
            count += place(scan, sample, stride, state->pose, anchor, stage, points + count);
        if (stage.neighbours == AROUND)
            rate(cache, points, count, stage, stages[state->stage - 1].neighbours, sums);
        else
            linearise(cache, points, count, stage, sums);
        measured += count;
    }
    UNROLL for (int i = 0; i < SUMS; i++) out[i] = i == POINTS ? measured : total(sums[i]);
}

// One round of the search for every guess: takes in the last round's sums, steps, and makes the next pass.
// `states` and `partials` each have two halves, which the rounds read and write in turn.
kernel void ndt_cpu(global const Voxel *voxels, global const uint *starts, uint buckets,
                    constant Stage *stages, global const float *points, int count, float3 pivot,
                    global State *states, global float *partials, int guesses, int chunks, global Page *pages,
                    uint pages_each, int round) {
    int worker = get_global_id(0), workers = get_global_size(0);
    int before = round % 2 * guesses, after = guesses - before;
    Cache cache = {{voxels, starts, buckets}, pages + worker * pages_each, pages_each};
    Scan scan = scan_of(points, count, pivot);
    // Each worker takes the same part of the scan for every guess, since that is what its cache holds.
    int first = chunks * worker / workers, end = chunks * (worker + 1) / workers;
    for (int guess = 0; guess < guesses; guess++) {
        State state = states[before + guess];
        if (state.phase != DONE) {
            float sums[SUMS] = {0};
            for (int chunk = 0; chunk < chunks && state.phase == RUNNING; chunk++)
                for (int i = 0; i < SUMS; i++)
                    sums[i] += partials[((before + guess) * chunks + chunk) * SUMS + i];
            advance(&state, sums, stages);
        }
        if (worker == 0)
            states[after + guess] = state;
        global float *out = partials + (after + guess) * chunks * SUMS;
        for (int chunk = first; chunk < end && state.phase != DONE; chunk++)
            pass(cache, scan, &state, stages, chunk, chunks, out + chunk * SUMS);
    }
}
