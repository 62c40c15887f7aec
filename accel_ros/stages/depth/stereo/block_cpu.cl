// Block matching for CPUs: absolute differences of the horizontal gradient, summed over a window.
//
// The image is cut into sixteen upright strips, one for each lane, so that no sum crosses lanes. A work-item
// takes a band of rows. It slides the sums of the window's columns down, and the window's own sums along each
// row, so that the window's size costs little.

#include "cpu.h"

#define STRIPS 16

#if defined(__has_builtin) && (defined(__x86_64__) || defined(__aarch64__)) && !defined(PORTABLE)
#if __has_builtin(__builtin_elementwise_abs)
#define magnitude __builtin_elementwise_abs
#endif
#endif
#ifndef magnitude
#define magnitude(value) as_short16(abs(value))
#endif

INLINE int strip_width(Search search) { return (search.width + STRIPS - 1) / STRIPS; }

// The columns that a strip's windows cover.
INLINE int covered(Search search) { return strip_width(search) + 2 * search.radius; }

// A row of `strips` holds the left image's covered columns, and then the right's with those of the search.
INLINE size_t strips_row(Search search, int y) {
    return (size_t)clamp(y, 0, search.height - 1) * (2 * covered(search) + search.count);
}

INLINE short16 smoothed(global const uchar *pixels, int pitch) {
    const short16 above = CONVERT16(short, LOAD16(uchar, pixels - pitch));
    const short16 middle = CONVERT16(short, LOAD16(uchar, pixels));
    const short16 below = CONVERT16(short, LOAD16(uchar, pixels + pitch));
    return above + middle + middle + below;
}

// Sobel's gradient, bounded by the cap and dealt into strips. A work-item takes one row of one image.
kernel void describe(global const Search *given, global const uchar *extended, global short *scratch,
                     global short *strips) {
    const Search search = *given;
    const int y = get_global_id(0), image = get_global_id(1), pitch = EXTENDED(search);
    global const uchar *pixels = extended_row(search, extended, image, y);
    global short *row = scratch + row_at(search, image * search.height + y);
    const short16 cap = (short16)((short)search.cap);
    for (int x = 0; x < search.pitch; x += 16) {
        const short16 gradient = smoothed(pixels + x + 1, pitch) - smoothed(pixels + x - 1, pitch);
        const short16 below_cap = MIN(gradient, cap);
        ALIGNED(short16, row + x) = MAX(below_cap, -cap);
    }
    strips += STRIPS * (strips_row(search, y) + image * covered(search));
    for (int strip = 0; strip < STRIPS; strip++, row += strip_width(search))
        _Pragma("unroll 8")
        for (long x = 0; x < covered(search) + image * search.count; x++) strips[STRIPS * x + strip] = row[x];
}

// Each of these has a sum for every candidate, and then one of the left image's own gradients: its texture.
typedef struct {
    global ushort16 *window;
    global ushort16 *columns;  // `depth` apart; those before the first stay zero
} Sums;

// The rows of `strips` that enter and leave the window.
typedef struct {
    global const short16 *entering, *leaving;
    bool is_full;  // until the window is, no row leaves it and nothing is matched
} Rows;

// Slides column x's sum for candidate i down a row. If the window `follows`, it slides on to end at that
// column. Returns the window's sum.
INLINE ushort16 slide_one(Search search, Sums sums, int x, long i, short16 change, bool follows) {
    global ushort16 *column = sums.columns + x * search.depth;
    global const ushort16 *passed = sums.columns + MAX(x - 2 * search.radius - 1, -1) * search.depth;
    const ushort16 sum = column[i] + as_ushort16(change);
    column[i] = sum;
    if (!follows)
        return sum;
    return sums.window[i] += sum - passed[i];
}

// The same for every candidate. Returns the least of the window's sums.
INLINE ushort16 slide(Search search, Sums sums, Rows rows, int x) {
    const short16 entering = rows.entering[x], leaving = rows.leaving[x];
    const long right = covered(search) + x;
    ushort16 best = (ushort16)(0xFFFF);
    _Pragma("unroll 4") for (long i = 0; i < search.count; i++) {
        short16 change = magnitude(entering - rows.entering[right + i]);
        if (rows.is_full)
            change -= magnitude(leaving - rows.leaving[right + i]);
        const ushort16 sum = slide_one(search, sums, x, i, change, rows.is_full);
        best = MIN(best, sum);
    }
    const short16 texture = magnitude(entering) - (rows.is_full ? magnitude(leaving) : (short16)(0));
    slide_one(search, sums, x, search.count, texture, rows.is_full);
    return best;
}

INLINE void match_row(Search search, Sums sums, Rows rows, global uint *matches) {
    const int reach = 2 * search.radius, width = strip_width(search);
    for (int i = 0; i < search.depth; i++) sums.window[i] = 0;
    for (int x = 0; x < width + reach; x++) {
        const ushort16 best = slide(search, sums, rows, x);
        if (x < reach)
            continue;
        const int16 is_flat = CONVERT16(int, sums.window[search.count]) < search.texture;
        const union {
            uint16 all;
            uint each[STRIPS];
        } found = {choose(search, sums.window, best) | as_uint16(is_flat)};
        EACH(strip, STRIPS) matches[strip * width + x - reach] = found.each[strip];
    }
}

// A work-item takes `band` rows. Its `scratch` holds the window, a column of zeros and the covered columns.
kernel void match_blocks(global const Search *given, global const short16 *strips, global ushort16 *scratch,
                         int band, global uint *matches) {
    const Search search = *given;
    const int top = get_global_id(0) * band, size = (covered(search) + 2) * search.depth;
    scratch += get_global_id(0) * size;
    for (int i = 0; i < size; i++) scratch[i] = 0;
    const Sums sums = {scratch, scratch + 2 * search.depth};

    for (int y = top - 1 - search.radius; y < top + search.radius; y++) {
        const Rows rows = {strips + strips_row(search, y), strips, false};
        for (int x = 0; x < covered(search); x++) slide(search, sums, rows, x);
    }
    for (int y = top; y < MIN(top + band, search.height); y++) {
        const Rows rows = {strips + strips_row(search, y + search.radius),
                           strips + strips_row(search, y - search.radius - 1), true};
        match_row(search, sums, rows, matches + row_at(search, y));
    }
}
