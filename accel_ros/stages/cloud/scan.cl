// Laser scans: the nearest range in each bin. `nearest` starts as zeros, and holds the complement of a range's
// bits, so the largest value is the nearest, whatever the order of the points.

#pragma OPENCL FP_CONTRACT OFF

#include "point.h"

#define FULL_TURN 6.28318531f
#define TOO_CLOSE 1u // a depth camera's -inf, which any other reading outranks

// atan2(y, x) by the polynomial 4.4.49 of Abramowitz and Stegun, as exact as a float and quicker than a CPU's.
static inline float bearing(float x, float y) {
    float across = fabs(y), along = fabs(x);
    float t = lesser(across, along) / greater(greater(across, along), FLT_MIN), s = t * t;
    float high = 0.1065626393f + s * (-0.0752896400f + s * (0.0429096138f + s * (-0.0161657367f + s * 0.0028662257f)));
    float angle = t + t * s * (-0.3333314528f + s * (0.1999355085f + s * (-0.1420889944f + s * high)));
    angle = across > along ? FULL_TURN / 4 - angle : angle;
    angle = x < 0 ? FULL_TURN / 2 - angle : angle;
    return y < 0 ? -angle : angle;
}

// `heights` and `ranges` are lower and upper limits. `angles` are the first angle, the span and the increment.
kernel void bin_points(global const uchar *cloud, int4 layout, global const int *count, float2 heights,
                       float2 ranges, float3 angles, int bins, global uint *nearest) {
    EACH(i, *count) {
        float3 p = position_of(POINT(cloud, i), layout);
        if (!is_measured(p) || p.z < heights.x || p.z > heights.y)
            continue;
        float range = sqrt(p.x * p.x + p.y * p.y);
        if (range < ranges.x || range > ranges.y)
            continue;
        float angle = bearing(p.x, p.y) - angles.x;
        if (angle < 0 || angle > angles.y)
            angle -= FULL_TURN * floor(angle / FULL_TURN);
        if (angle <= angles.y)
            keep_largest(nearest + clamp((int)(angle / angles.z), 0, bins - 1), ~as_uint(range));
    }
}

// Each column has a bin, and a factor from depth to range. `rows` are the first row and how many follow.
kernel void bin_columns(global const uchar *depth, int is_float, int width, int2 rows, global const int *bins,
                        global const float *factors, float2 ranges, global uint *nearest) {
    EACH(column, width) {
        uint best = 0;
        for (int row = rows.x; row < rows.x + rows.y; row++) {
            size_t at = (size_t)row * width + column;
            float measured = is_float ? float_at(depth + 4 * at) : number_at(depth + 2 * at, UINT16);
            float range = measured * factors[column];
            if (range == -INFINITY)
                best = max(best, TOO_CLOSE);
            else if (range == INFINITY || (range > 0 && range >= ranges.x && range <= ranges.y))
                best = max(best, ~as_uint(range));
        }
        keep_largest(nearest + bins[column], best);
    }
}

kernel void ranges_of(global const uint *nearest, int bins, float empty, global float *ranges) {
    EACH(bin, bins) {
        uint key = nearest[bin];
        ranges[bin] = key == 0 ? empty : key == TOO_CLOSE ? -INFINITY : as_float(~key);
    }
}
