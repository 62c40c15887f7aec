// The voxel grid. Neighbours in a scan or a depth image mostly share a voxel, so the unit of work is a run:
// points that follow each other within one block, and lie in one voxel.
//
// `link_runs` chains each voxel's runs into a list, whose order depends on timing. The result does not: a voxel
// takes the place of its first run, and its sums are of integers. Lists hold 1 + a run's index, and end with 0.

// Block b has `lengths[b]` runs, from index b * BLOCK on.
typedef struct {
    float x, y, z; // the voxel. These stay floats, so that no cloud is too large for its leaf.
    int first, points;
    int next, slot;
    int head; // of the voxel's list, if this is the first run of a voxel that is kept; else 0
} Run;

// Four channels of a run's points: the sum of their differences from the first point, and how many are finite.
typedef struct {
    float differences[4]; // divided by SHRINK
    uchar finite[4];
} Sum;

// A loop over this work-item's runs. A GPU has a work-item for each point, so it tries each place in a block.
#define EACH_RUN(index, lengths, points)                                                                     \
    EACH(index, points)                                                                                      \
    if (index % BLOCK >= lengths[index / BLOCK])                                                             \
        index |= BLOCK - 1;                                                                                  \
    else

#define SHRINK 128.0f // keeps the differences of a whole block within a float's range

static inline float rounded_down(float value) {
    if (!(fabs(value) < 0x1p23f)) // it is whole already
        return value;
    int whole = (int)value;
    return whole - (whole > value);
}

kernel void find_runs(global const uchar *cloud, int4 layout, global const int *count, float3 per_metre,
                      int2 field, float2 limits, int negative, global Run *runs, global int *lengths) {
    int points = *count;
    EACH(block, BLOCKS(points)) {
        global Run *own = runs + block * BLOCK;
        int length = 0, end = min(points, (block + 1) * BLOCK);
        float3 voxel = NAN;
        for (int i = block * BLOCK; i < end; i++) {
            float3 p = position_of(POINT(cloud, i), layout), scaled = p * per_metre;
            bool wanted = is_measured(p);
            if (field.x >= 0) {
                float value = number_at(POINT(cloud, i) + field.x, field.y);
                wanted &= negative ? value <= limits.x || value >= limits.y : value >= limits.x && value <= limits.y;
            }
            bool same = (scaled.x >= voxel.x) & (scaled.y >= voxel.y) & (scaled.z >= voxel.z) &
                        (scaled.x < voxel.x + 1) & (scaled.y < voxel.y + 1) & (scaled.z < voxel.z + 1);
            if (!wanted) {
                voxel = NAN;
            } else if (same) {
                own[length - 1].points++;
            } else {
                voxel = (float3)(rounded_down(scaled.x), rounded_down(scaled.y), rounded_down(scaled.z));
                Run run = {voxel.x, voxel.y, voxel.z, i, 1, 0, 0, 0};
                own[length++] = run;
            }
        }
        lengths[block] = length;
    }
}

// `heads` is a hash table that starts empty. A slot, once taken, always holds some run of the same voxel.
kernel void link_runs(global Run *runs, global const int *lengths, global const int *count, global int *heads) {
    uint slots = 2 * *count;
    EACH_RUN(index, lengths, *count) {
        global Run *run = runs + index;
        uint slot = slot_of(as_uint(run->x), as_uint(run->y), as_uint(run->z), slots);
        for (;; slot = slot + 1 < slots ? slot + 1 : 0) {
            int head = atomic_cmpxchg(heads + slot, 0, index + 1);
            if (!head)
                break;
            global const Run *other = runs + head - 1;
            if ((other->x == run->x) & (other->y == run->y) & (other->z == run->z)) {
                run->next = atomic_xchg(heads + slot, index + 1);
                break;
            }
        }
        run->slot = slot;
    }
}

kernel void mark_voxels(global Run *runs, global const int *lengths, global const int *count,
                        global const int *heads, int min_points) {
    EACH_RUN(index, lengths, *count) {
        if (runs[index].next) // the run that ends a list speaks for its voxel
            continue;
        int head = heads[runs[index].slot], first = index, points = 0;
        for (int member = head; member; member = runs[member - 1].next) {
            first = min(first, member - 1);
            points += runs[member - 1].points;
        }
        if (points >= min_points)
            runs[first].head = head;
    }
}

// As `rank` does for points. A first run's `slot` becomes its voxel's number within the block.
kernel void rank_voxels(global Run *runs, global const int *lengths, global const int *count, global int *totals) {
    EACH(block, BLOCKS(*count)) {
        int total = 0;
        for (int index = block * BLOCK; index < block * BLOCK + lengths[block]; index++) {
            runs[index].slot = total;
            total += runs[index].head != 0;
        }
        totals[block] = total;
    }
}

// Four channels of one type, with NaN and infinity as 0. `finite` is -1 for the other values.
static inline float4 channels_at(global const uchar *point, int4 offsets, int type, int4 *finite) {
    float4 values = type == UINT8
        ? (float4)(point[offsets.x], point[offsets.y], point[offsets.z], point[offsets.w])
        : (float4)(position_of(point, offsets), float_at(point + offsets.w));
    *finite = (as_int4(values) & 0x7fffffff) < 0x7f800000;
    return as_float4(as_int4(values) & *finite);
}

// A row of `channels` is four offsets and a type. A run of one point needs no sums.
kernel void sum_runs(global const uchar *cloud, int4 layout, global const int *count, global const Run *runs,
                     global const int *lengths, global const int *channels, int rows, global Sum *sums) {
    EACH_RUN(index, lengths, *count) {
        int first = runs[index].first, points = runs[index].points;
        for (int row = 0; row < rows && points > 1; row++) {
            int4 offsets = vload4(0, channels + 5 * row), finite, counts = 0;
            int type = channels[5 * row + 4];
            float4 origin = channels_at(POINT(cloud, first), offsets, type, &finite) * (1 / SHRINK), sum = 0;
            for (int i = first; i < first + points; i++) {
                float4 difference = channels_at(POINT(cloud, i), offsets, type, &finite) * (1 / SHRINK) - origin;
                sum += as_float4(as_int4(difference) & finite);
                counts -= finite;
            }
            Sum result = {{sum.x, sum.y, sum.z, sum.w}, {counts.x, counts.y, counts.z, counts.w}};
            sums[(size_t)index * rows + row] = result;
        }
    }
}

// A run's values add up to `finite` times `origin`, and SHRINK times `differences`.
typedef struct {
    float4 origin, differences;
    int4 finite;
} Share;

static inline Share share_of(global const uchar *point, int points, global const Sum *sum, global const int *row) {
    Share share;
    int4 finite;
    share.origin = channels_at(point, vload4(0, row), row[4], &finite);
    share.differences = 0;
    share.finite = -finite;
    if (points > 1) {
        share.differences = vload4(0, sum->differences);
        share.finite = (int4)(sum->finite[0], sum->finite[1], sum->finite[2], sum->finite[3]);
    }
    return share;
}

static inline int4 exponents(float4 values) { return as_int4(values) >> 23 & 0xff; }

static inline int4 larger(int4 a, int4 b) { return a > b ? a : b; }

// Each voxel gets its first point, with each channel's mean.
kernel void average(global const uchar *cloud, int4 layout, global const int *count, global const Run *runs,
                    global const int *lengths, global const int *channels, int rows, global const Sum *sums,
                    global const int *starts, global uchar *out) {
    EACH_RUN(index, lengths, *count) {
        int head = runs[index].head;
        if (!head)
            continue;
        global uchar *voxel = POINT(out, starts[(uint)index / BLOCK] + runs[index].slot);
        copy_point(POINT(cloud, runs[index].first), voxel, layout.w);
        if (!runs[head - 1].next && runs[index].points == 1)
            continue;
        for (int number = 0; number < rows; number++) {
            global const int *row = channels + 5 * number;
#define SHARE(member)                                                                                        \
    share_of(POINT(cloud, runs[member - 1].first), runs[member - 1].points,                                  \
             sums + (size_t)(member - 1) * rows + number, row)
            int4 exponent = 48;
            for (int member = head; member; member = runs[member - 1].next) {
                Share share = SHARE(member);
                exponent = larger(exponent, larger(exponents(share.origin), exponents(share.differences) + 7));
            }
            // The largest value gets 35 bits, which leaves room for the sum of 2^26 of them.
            float4 scale = as_float4((127 + 34 + 127 - exponent) << 23);
            long totals[4] = {0};
            int4 finite = 0;
            for (int member = head; member; member = runs[member - 1].next) {
                Share share = SHARE(member);
                float4 origin = share.origin * scale, rest = share.differences * (scale * SHRINK);
                totals[0] += (long)origin.x * share.finite.x + (long)rest.x;
                totals[1] += (long)origin.y * share.finite.y + (long)rest.y;
                totals[2] += (long)origin.z * share.finite.z + (long)rest.z;
                totals[3] += (long)origin.w * share.finite.w + (long)rest.w;
                finite += share.finite;
            }
            int counts[4] = {finite.x, finite.y, finite.z, finite.w};
            float4 unit = as_float4((exponent - 34) << 23);
            float units[4] = {unit.x, unit.y, unit.z, unit.w};
            for (int channel = 0; channel < 4; channel++) {
                if (!counts[channel])
                    continue;
                float mean = (float)(totals[channel] / counts[channel]) * units[channel];
                if (row[4] == UINT8)
                    voxel[row[channel]] = mean + 0.5f;
                else
                    put_float(voxel + row[channel], mean);
            }
        }
    }
}
