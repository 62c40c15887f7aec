// Block matching for CPUs: absolute differences of the horizontal gradient, summed over a window.
//
// A work-item takes a tile. For each candidate it keeps running totals along the row, of the differences in
// the window's rows, and slides them down. A window's sum is the difference of two totals, whatever its size.
// The totals wrap, but a window's sum fits their 16 bits.

#include "cpu.h"

#define TILE_WIDTH 112  // with the usual window, the totals are then whole vectors; cpu.py has these two too
#define TILE_HEIGHT 128

INLINE short16 smoothed(global const uchar *pixels, int pitch) {
    const short16 middle = CONVERT16(short, LOAD16(uchar, pixels));
    return CONVERT16(short, LOAD16(uchar, pixels - pitch)) + middle + middle + CONVERT16(short, LOAD16(uchar, pixels + pitch));
}

// Sobel's gradient, bounded by the cap. A work-item takes one row of one image.
kernel void describe(global const Search *given, global const uchar *extended, global short *gradients) {
    const Search search = *given;
    const int y = get_global_id(0), image = get_global_id(1);
    global const uchar *pixels = extended_row(search, extended, image, y);
    global short *row = gradients + (size_t)(image * search.height + y) * search.pitch;
    const short16 cap = (short16)((short)search.cap);
    for (int x = 0; x < search.pitch; x += 16) {
        const short16 gradient = smoothed(pixels + x + 1, EXTENDED(search)) - smoothed(pixels + x - 1, EXTENDED(search));
        const short16 below_cap = MIN(gradient, cap);
        ALIGNED(short16, row + x) = MAX(below_cap, -cap);
    }
}

#if defined(__has_builtin) && (defined(__x86_64__) || defined(__aarch64__)) && !defined(PORTABLE)
#if __has_builtin(__builtin_elementwise_abs)
#define magnitude __builtin_elementwise_abs
#endif
#endif
#ifndef magnitude
#define magnitude(value) as_short16(abs(value))
#endif

// Moving values between a vector's halves is slow, so each half has its own sum of all that came before it.
typedef struct {
    ushort16 before;  // that sum, for the last vector
    ushort16 halves;  // and the sum within each of its halves
} Carry;

// Each lane's sum with all the lanes before it, in this vector and the earlier ones.
INLINE ushort16 running_totals(short16 values, Carry *carry) {
    ushort16 totals = as_ushort16(values);
    totals += as_ushort16(as_ulong4(totals) << 16);
    totals += as_ushort16(as_ulong4(totals) << 32);
    const ulong4 quarters = as_ulong4(totals.s33337777bbbbffff);
    const ushort16 halves = as_ushort16(quarters) + as_ushort16(quarters.yxwz);
    carry->before += carry->halves + (ushort16)(carry->halves.hi, halves.lo);
    carry->halves = halves;
    return totals + as_ushort16((ulong4)(0, quarters.x, 0, quarters.z)) + carry->before;
}

typedef struct {
    global const short *left, *right;  // the gradients, from one column before the tile's first window
    global ushort16 *costs;            // scratch: of sixteen pixels, for each candidate,
    global ushort *totals;             // and each candidate's totals, with the left image's own as one more
    int columns;                       // in a row of totals
} Tile;

// Adds the row `entering` to the totals and, if the window is `full`, takes out the row that leaves it.
INLINE void slide_down(Search search, Tile tile, int entering, bool full) {
    const size_t in = (size_t)clamp(entering, 0, search.height - 1) * search.pitch;
    const size_t out = (size_t)max(entering - 2 * search.radius - 1, 0) * search.pitch;
    for (int i = 0; i <= search.count; i++) {
        global ushort *totals = tile.totals + i * tile.columns;
        Carry carry = {(ushort16)(0), (ushort16)(0)};
        _Pragma("unroll 2") for (long x = 0; x < tile.columns; x += 16) {
            short16 added = ALIGNED(const short16, tile.left + in + x), removed = ALIGNED(const short16, tile.left + out + x);
            if (i < search.count) {
                added -= LOAD16(short, tile.right + in + i + x);
                removed -= LOAD16(short, tile.right + out + i + x);
            }
            const short16 change = magnitude(added) - (full ? magnitude(removed) : (short16)0);
            ALIGNED(ushort16, totals + x) += running_totals(change, &carry);
        }
    }
}

INLINE ushort16 window_sums(Search search, global const ushort *totals) {
    return LOAD16(ushort, totals + 2 * search.radius + 1) - ALIGNED(const ushort16, totals);
}

INLINE uint16 match_sixteen(Search search, Tile tile, int x) {
    ushort16 best = (ushort16)(0xFFFF);
    _Pragma("unroll 2") for (long i = 0; i < search.count; i++) {
        const ushort16 sums = window_sums(search, tile.totals + i * tile.columns + x);
        tile.costs[i] = sums;
        best = MIN(best, sums);
    }
    const int16 texture = CONVERT16(int, window_sums(search, tile.totals + search.count * tile.columns + x));
    return choose(search, tile.costs, best) | as_uint16(texture < search.texture);
}

// Each work-item has `depth` times 16 + `columns` values of `scratch`.
kernel void match_blocks(global const Search *given, global const short *gradients, global ushort *scratch,
                         int columns, global uint *matches) {
    const Search search = *given;
    const int start = get_global_id(0) * TILE_WIDTH, width = min(TILE_WIDTH, search.width - start);
    const int top = get_global_id(1) * TILE_HEIGHT, bottom = min(top + TILE_HEIGHT, search.height);
    const int size = search.depth * (16 + columns);
    global ushort *own = scratch + (get_global_id(1) * get_global_size(0) + get_global_id(0)) * size;
    for (int i = 0; i < size; i += 16) ALIGNED(ushort16, own + i) = 0;
    global const short *right = gradients + (size_t)search.height * search.pitch;
    const Tile tile = {gradients + start, right + start, (global ushort16 *)own, own + 16 * search.depth, columns};

    for (int y = top - search.radius; y <= top + search.radius; y++) slide_down(search, tile, y, false);
    for (int y = top; y < bottom; y++) {
        for (int x = 0; x < width; x += 16)
            ALIGNED(uint16, matches + row_at(search, y) + start + x) = match_sixteen(search, tile, x);
        slide_down(search, tile, y + search.radius + 1, true);
    }
}
