// Turns histograms of 8-bit images into the curves that equalise them, with OpenCV's rounding.

#define LEVELS 256

// Rounds half to even. PoCL's own conversion is a call, which takes most of these kernels' time.
static inline uchar level_of(float value) {
#pragma OPENCL FP_CONTRACT OFF
    return as_int(value + 0x1.8p23f) & 255;
}

// The darkest level that occurs becomes black. An image of one level stays as it is.
kernel void equalising_curve(global const int *counts, int pixels, global uchar *curve) {
    int darkest = 0;
    while (darkest < LEVELS - 1 && !counts[darkest]) darkest++;
    const int others = pixels - counts[darkest];
    const float scale = (LEVELS - 1.0f) / others;
    int below = 0;
    for (int level = 0; level < LEVELS; level++) {
        below += level > darkest ? counts[level] : 0;
        curve[level] = others ? level_of(below * scale) : level;
    }
}

// A work-item takes one tile. What its bins hold over `most` is shared out evenly between all of them.
kernel void limited_curves(global const int *counts, int most, float scale, global uchar *curves) {
    const int x = get_global_id(0), y = get_global_id(1), across = get_global_size(0);
    counts += (y * across + x) * LEVELS;
    curves += y * across * LEVELS + x;
    int excess = 0;
    for (int level = 0; level < LEVELS; level++) excess += counts[level] > most ? counts[level] - most : 0;

    const int share = excess / LEVELS, rest = excess % LEVELS, spacing = rest ? LEVELS / rest : 0;
    int below = 0, next = 0;  // `next` is the next level that gets one of the rest
    for (int level = 0; level < LEVELS; level++) {
        below += (counts[level] < most ? counts[level] : most) + share;
        if (level == next && level < rest * spacing) {
            below++;
            next += spacing;
        }
        curves[level * across] = level_of(below * scale);
    }
}
