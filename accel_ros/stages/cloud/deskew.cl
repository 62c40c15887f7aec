// Moves each point of a scan to where the sensor would have seen it at one instant.

#include "point.h"

#define LONGEST_SWEEP 2.0f // s; a time further than this from the scan's instant is no measurement

// A number of seconds or nanoseconds. A float cannot hold a date to the microsecond, and a device may have
// no doubles, so times are subtracted in this form.
typedef struct {
    long whole;
    float fraction;
    int known;
} Time;

// What a point's time is counted from, and in which unit.
typedef struct {
    Time zero;
    float seconds_per_unit;
    int unused;
} Epoch;

static inline float since(Time later, Time earlier) {
    return (float)(later.whole - earlier.whole) + (later.fraction - earlier.fraction);
}

// `field` is an offset and a PointField type.
static inline Time time_of(global const uchar *point, int2 field) {
    global const uchar *p = point + field.x;
    Time time = {0, 0, 1};
    if (field.y < FLOAT64) {
        time.fraction = number_at(p, field.y);
        return time;
    }
    ulong bits = (ulong)word_at(p + 4) << 32 | word_at(p);
    if (field.y != FLOAT64) {
        time.whole = bits;
        return time;
    }
    ulong mantissa = bits << 12 >> 12 | 1ul << 52;
    int exponent = (int)(bits >> 52 & 0x7ff) - 1075;
    if (exponent > 10) {
        time.known = 0;
    } else if (exponent >= 0) {
        time.whole = mantissa << exponent;
    } else if (exponent > -53) {
        time.whole = mantissa >> -exponent;
        time.fraction = ldexp((float)(mantissa & ((1ul << -exponent) - 1)), exponent);
    } else {
        time.fraction = number_at(p, FLOAT64);
        return time;
    }
    if (bits >> 63)
        time.whole = -time.whole, time.fraction = -time.fraction;
    return time;
}

static inline void widen(Time *earliest, Time *latest, Time time) {
    if (time.known && (!earliest->known || since(time, *earliest) < 0))
        *earliest = time;
    if (time.known && (!latest->known || since(time, *latest) > 0))
        *latest = time;
}

// Each of `parts` work-items finds the earliest and the latest time in its part of the cloud.
kernel void time_ranges(global const uchar *cloud, int4 layout, global const int *count, int2 field, int parts,
                        global Time *ranges) {
    EACH(part, parts) {
        Time earliest = {0, 0, 0}, latest = {0, 0, 0};
        for (int i = (long)*count * part / parts, end = (long)*count * (part + 1) / parts; i < end; i++)
            if (is_measured(position_of(POINT(cloud, i), layout)))
                widen(&earliest, &latest, time_of(POINT(cloud, i), field));
        ranges[2 * part] = earliest;
        ranges[2 * part + 1] = latest;
    }
}

// One work-item. `stamp` is the header's seconds and nanoseconds; the seconds are negative if it is unknown.
kernel void choose_epoch(global const Time *ranges, int parts, global const int *stamp, global Epoch *epoch) {
    Time earliest = {0, 0, 0}, latest = {0, 0, 0};
    for (int i = 0; i < 2 * parts; i++)
        widen(&earliest, &latest, ranges[i]);
    // A sweep lasts under a thousand seconds and over a thousand nanoseconds.
    bool nanoseconds = since(latest, earliest) > 1000;
    Time header = {stamp[0], 1e-9f * stamp[1], 1}, origin = {0, 0, 1};
    if (nanoseconds)
        header.whole = stamp[0] * 1000000000l + stamp[1], header.fraction = 0;
    float unit = nanoseconds ? 1e-9f : 1.0f;
    epoch->seconds_per_unit = unit;
    if (stamp[0] >= 0 && fabs(since(earliest, header)) * unit < LONGEST_SWEEP)
        epoch->zero = header;
    else if (fabs(since(earliest, origin)) * unit < LONGEST_SWEEP)
        epoch->zero = origin; // the times are relative after all
    else
        epoch->zero = earliest; // the sensor has a clock of its own
}

// `twist` is the sensor's velocity and then its rate of rotation, both in its own frame.
kernel void deskew(global const uchar *cloud, int4 layout, global const int *count, int2 field,
                   global const Epoch *epoch, global const float *twist, global uchar *out) {
    EACH(i, *count) {
        copy_point(POINT(cloud, i), POINT(out, i), layout.w);
        float3 p = position_of(POINT(cloud, i), layout);
        Time time = time_of(POINT(cloud, i), field);
        float seconds = since(time, epoch->zero) * epoch->seconds_per_unit;
        if (!(is_measured(p) && time.known && fabs(seconds) < LONGEST_SWEEP))
            continue;
        // This is the exponential of the twist, as a series: each term is the one before, rotated and divided.
        // Eight terms are exact to a millimetre in 100 m, for up to a radian.
        float3 w = (float3)(twist[3], twist[4], twist[5]) * seconds;
        float3 term = w.yzx * p.zxy - w.zxy * p.yzx + (float3)(twist[0], twist[1], twist[2]) * seconds;
        float3 moved = term;
        for (int order = 2; order <= 8; order++) {
            term = (w.yzx * term.zxy - w.zxy * term.yzx) * (1.0f / order);
            moved += term;
        }
        put_position(POINT(out, i), layout, p + moved);
    }
}
