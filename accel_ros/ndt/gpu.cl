// The GPU's schedule: a work-item for each point, and several work-groups for each guess.

#define MAX_GROUP 128
#define GROUP ((int)get_local_size(0)) // a multiple of SUMS, up to MAX_GROUP
#define ONE 1.0f
typedef float real;

#include "voxels.h"
#include "optimiser.h"
#include "score.h"

INLINE real decay(real x) { return native_exp(-x); }

// A team is SUMS work-items: one for each sum.
// `reduce` leaves in `shared[team * SUMS + i]` each team's total of `sums[i]`, added in a fixed order.
#if defined(__NV_CL_C_VERSION) || defined(__NVPTX__)
#define SHARED MAX_GROUP
// A team is a warp. Each step halves the sums that a lane holds, and trades the other half with a partner.
INLINE void reduce(float *sums, local float *shared) {
    int item = get_local_id(0);
    UNROLL for (int held = SUMS / 2; held > 0; held /= 2) {
        UNROLL for (int i = 0; i < held; i++) {
            float low = sums[i], high = sums[i + held]; // loaded first, or clang indexes `sums` at run time
            float kept = item & held ? high : low, traded = item & held ? low : high;
            __asm__ volatile("shfl.sync.bfly.b32 %0, %0, %1, 31, -1;" : "+f"(traded) : "r"(held));
            sums[i] = kept + traded;
        }
    }
    shared[item] = sums[0];
}
// A generic clang, as in Oclgrind or a SPIR-V build, claims every vendor's extensions at once.
#elif (defined(cl_intel_subgroups) && !defined(cl_amd_media_ops)) || \
    (defined(cl_khr_subgroups) && __OPENCL_C_VERSION__ >= 200)
#define SHARED (MAX_GROUP * SUMS) // a subgroup may be as small as one work-item
INLINE void reduce(float *sums, local float *shared) {
    int item = get_local_id(0);
    UNROLL for (int i = 0; i < SUMS; i++) {
        float sum = sub_group_reduce_add(sums[i]);
        if (get_sub_group_local_id() == 0)
            shared[get_sub_group_id() * SUMS + i] = sum;
    }
    barrier(CLK_LOCAL_MEM_FENCE);
    float total = 0;
    for (int i = item; i < (int)get_num_sub_groups() * SUMS; i += GROUP)
        total += shared[i];
    shared[item] = total;
}
#else
#define SHARED ((MAX_GROUP + 1) * SUMS) // the odd pitch keeps a team's reads in different banks
INLINE void reduce(float *sums, local float *shared) {
    int item = get_local_id(0);
    UNROLL for (int i = 0; i < SUMS; i++) shared[i * (MAX_GROUP + 1) + item] = sums[i];
    barrier(CLK_LOCAL_MEM_FENCE);
    float total = 0;
    for (int i = 0; i < SUMS; i++)
        total += shared[item % SUMS * (MAX_GROUP + 1) + item / SUMS * SUMS + i];
    barrier(CLK_LOCAL_MEM_FENCE);
    shared[item] = total;
}
#endif

INLINE float over_teams(local const float *shared, int sum) {
    float total = 0;
    UNROLL for (int first = 0; first < MAX_GROUP; first += SUMS)
        if (first < GROUP)
            total += shared[first + sum];
    return total;
}

INLINE bool fetch(Map map, int3 cell, int neighbour, Stage stage, real *normal) {
    int3 offset = offset_of(neighbour);
    int found = find(map, key_of(cell + offset, stage.level));
    if (found < 0)
        return false;
    float corner[NORMAL] = {offset.x * stage.cell, offset.y * stage.cell, offset.z * stage.cell};
    UNROLL for (int i = 0; i < NORMAL; i++) normal[i] = map.voxels[found].normal[i] + corner[i];
    return true;
}

INLINE void linearise(Map map, Placed point, Stage stage, real *sums) {
    real normal[NORMAL];
    Pull pull = {0};
    for (int neighbour = 0; neighbour < stage.neighbours; neighbour++)
        if (fetch(map, point.cell, neighbour, stage, normal))
            add_voxel(&pull, normal, point.inside);
    add_point(sums, pull, point.lever);
}

INLINE void rate(Map map, Placed point, Stage stage, real *sums) {
    real normal[NORMAL], near, nearest = 0, covered = 0;
    for (int neighbour = 0; neighbour < AROUND; neighbour++) {
        if (fetch(map, point.cell, neighbour, stage, normal)) {
            real e = density_if_near(normal, point.inside, stage.cell, &near);
            sums[SCORE] += e, nearest = fmax(nearest, e), covered = fmax(covered, near);
        }
    }
    sums[NEAREST] += nearest, sums[COVERED] += covered;
    add_evidence(sums, map, point, stage);
}

// One round of the search for every guess: takes in the last round's sums, steps, and makes the next pass.
// `states` and `partials` each have two halves, which the rounds read and write in turn. Every group of a
// guess takes the same step for itself, which saves a launch, and needs no atomics.
kernel void ndt_gpu(global const Voxel *voxels, global const uint *starts, uint buckets,
                    constant Stage *stages, global const float *points, int count, float3 pivot,
                    global State *states, global float *partials, int guesses, int chunks, int round) {
    local float shared[SHARED];
    local State state;
    int item = get_local_id(0), guess = get_group_id(0) / chunks, chunk = get_group_id(0) % chunks;
    int before = round % 2 * guesses + guess, after = (round + 1) % 2 * guesses + guess;
    int phase = states[before].phase;
    if (phase == DONE) {
        if (item == 0 && chunk == 0)
            states[after] = states[before];
        return;
    }

    float total = 0;
    for (int i = item; phase == RUNNING && i < chunks * SUMS; i += GROUP)
        total += partials[before * chunks * SUMS + i];
    shared[item] = total;
    barrier(CLK_LOCAL_MEM_FENCE);
    if (item == 0) {
        State next = states[before];
        float sums[SUMS];
        UNROLL for (int i = 0; i < SUMS; i++) sums[i] = over_teams(shared, i);
        advance(&next, sums, stages);
        if (chunk == 0)
            states[after] = next;
        state = next;
    }
    barrier(CLK_LOCAL_MEM_FENCE);

    Map map = {voxels, starts, buckets};
    Scan scan = scan_of(points, count, pivot);
    Stage stage = stages[state.stage];
    int3 anchor = (int3)(state.anchor[0], state.anchor[1], state.anchor[2]);
    int stride = stride_of(scan, stage), samples = state.phase == DONE ? 0 : count / stride;
    float pose[12], sums[SUMS] = {0};
    UNROLL for (int i = 0; i < 12; i++) pose[i] = state.pose[i];
    for (int sample = chunk * GROUP + item; sample < samples; sample += chunks * GROUP) {
        Placed point;
        if (!place(scan, sample, stride, pose, anchor, stage, &point))
            continue;
        sums[POINTS] += 1;
        if (stage.neighbours == AROUND)
            rate(map, point, stage, sums);
        else
            linearise(map, point, stage, sums);
    }
    reduce(sums, shared);
    barrier(CLK_LOCAL_MEM_FENCE);
    if (item < SUMS)
        partials[(after * chunks + chunk) * SUMS + item] = over_teams(shared, item);
}
