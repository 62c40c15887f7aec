// What the CPU's two matchers share. The lanes of a vector are neighbouring pixels, and loops run over the
// candidates, so no step looks across lanes for a least cost.
// Defining PORTABLE leaves only standard OpenCL C 1.2, as compilers other than clang get.

#include "search.h"
typedef ushort16 positions;
#include "median.h"

#define ALIGNED(type, pointer) (*(global type *)(pointer))

// PoCL does not always inline convert_*, vload* and vstore*.
#if defined(__clang__) && !defined(PORTABLE)
#pragma clang diagnostic ignored "-Wpsabi"  // about passing wide vectors to functions, which are all inlined
typedef uchar16 unaligned_uchar16 __attribute__((aligned(1)));
typedef ushort16 unaligned_ushort16 __attribute__((aligned(2)));
#define LOAD16(type, pointer) (*(global const unaligned_##type##16 *)(pointer))
#define CONVERT16(type, value) __builtin_convertvector(value, type##16)
#else
#define LOAD16(type, pointer) vload16(0, pointer)
#define CONVERT16(type, value) convert_##type##16(value)
#endif

// The matches of sixteen pixels, from each candidate's costs and the least of them.
INLINE uint16 choose(Search search, global const ushort16 *costs, ushort16 best) {
    // A match is ambiguous if a candidate that is not beside the best costs `limit` or less.
    const uint16 wide_best = CONVERT16(uint, best);
    const uint16 wide_limit = wide_best + wide_best * search.uniqueness / 100;
    const ushort16 limit = CONVERT16(ushort, MIN(wide_limit, (uint16)0xFFFF));

    ushort16 candidate = 0, before = 0, after = 0;
    short16 close = 0;
    ushort16 index = (ushort16)(search.count - 1), here = costs[search.count - 1], next = here;
    _Pragma("unroll 2") for (long i = search.count - 1; i > 0; i--) {
        const ushort16 previous = costs[i - 1];
        const short16 is_best = here == best;  // the first of equal costs is met last, and so wins
        candidate = is_best ? index : candidate;
        before = is_best ? previous : before;
        after = is_best ? next : after;
        close -= here <= limit;
        index -= (ushort)1;
        next = here;
        here = previous;
    }
    candidate = here == best ? index : candidate;
    after = here == best ? next : after;
    close -= here <= limit;

    const short16 has_before = candidate > (ushort)0, has_after = candidate < (ushort)(search.count - 1);
    const short16 beside = (has_before & (before <= limit)) + (has_after & (after <= limit));  // true is -1
    const short16 rivals = close - (short)1 + beside;
    const short16 ambiguous = rivals > (short)(search.uniqueness ? 0 : SHRT_MAX);

    // Fits a V through the three costs. The quotient has five bits, and is found one bit at a time.
    const int16 slope = CONVERT16(int, MAX(before, after) - best);
    int16 rest = SUBPIXELS * (slope + CONVERT16(int, before) - CONVERT16(int, after)) + slope;
    int16 shift = -SUBPIXELS / 2;
    EACH(step, 5) {
        const int16 part = slope << (5 - step), fits = rest >= part;
        rest -= fits & part;
        shift += fits & (SUBPIXELS >> step);
    }
    const short16 has_both = has_before & has_after;
    const int16 position = CONVERT16(int, candidate) * SUBPIXELS + (shift & CONVERT16(int, has_both));
    return wide_best << 16 | as_uint16(position | CONVERT16(int, ambiguous));
}

// Matches and positions lie in rows of `pitch`, which has room for whole vectors.
INLINE size_t row_at(Search search, int y) { return (size_t)y * search.pitch; }

// Each right pixel goes to the cheapest match that points at it. A match stands if its position is near that
// one's. A work-item takes a row. It writes from column 16 on, and repeats the row's ends for the median.
kernel void check_left_right(global const Search *given, global const uint *matches, global uint *scratch,
                             global ushort *checked) {
    const Search search = *given;
    const size_t row = row_at(search, get_global_id(0));
    matches += row;
    checked += row + 16;
    global uint *claims = scratch + 2 * row, *partners = claims + search.pitch;

    // Matches with no partner in the image all point at the column past its end.
    const uint16 nowhere = (uint16)(search.width);
    const uint16 lanes = (uint16)(0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15);
    for (int x = 0; x <= search.width; x += 16) {
        const uint16 position = ALIGNED(const uint16, matches + x) & UNKNOWN;
        const uint16 partner = lanes + (uint)(x + search.first) + (position + SUBPIXELS / 2) / SUBPIXELS;
        ALIGNED(uint16, partners + x) = position == UNKNOWN ? nowhere : MIN(partner, nowhere);
        ALIGNED(uint16, claims + x) = (uint16)(NO_MATCH);
    }
    _Pragma("unroll 4") for (long x = 0; x < search.width; x++) {
        const uint match = matches[x], claim = claims[partners[x]];
        claims[partners[x]] = MIN(match, claim);
    }
    for (int x = 0; x < search.width; x += 16) {
        global const uint *p = partners + x;
#define FOUR(i) claims[p[i]], claims[p[i + 1]], claims[p[i + 2]], claims[p[i + 3]]
        const ushort16 claimed = CONVERT16(ushort, ((uint16)(FOUR(0), FOUR(4), FOUR(8), FOUR(12))));
        const ushort16 position = CONVERT16(ushort, ALIGNED(const uint16, matches + x));
        const short16 differs = MAX(position, claimed) - MIN(position, claimed) > (ushort)search.tolerance;
        const short16 outside = CONVERT16(short, ALIGNED(const uint16, p) == nowhere);
        ALIGNED(ushort16, checked + x) = position | as_ushort16(differs | outside);
    }
    checked[-1] = checked[0];
    checked[search.width] = checked[search.width - 1];
}

// A work-item takes a row.
kernel void median(global const Search *given, global const ushort *checked, global ushort *smoothed) {
    const Search search = *given;
    const int y = get_global_id(0), rows[3] = {MAX(y - 1, 0), y, MIN(y + 1, search.height - 1)};
    for (int x = 0; x < search.width; x += 16) {
        ushort16 square[3][3];
        EACH(row, 3)
            EACH(column, 3)
                square[row][column] = LOAD16(ushort, checked + row_at(search, rows[row]) + 15 + x + column);
        ALIGNED(ushort16, smoothed + row_at(search, y) + x) = median_of(square);
    }
}

// Copies the images with their edges repeated, two rows and columns further than the features reach.
// A work-item takes one row of one image.
#define EXTENDED(search) (search.pitch + 4)
kernel void extend(global const Search *given, global const uchar *restrict left,
                   global const uchar *restrict right, global uchar *restrict extended) {
    const Search search = *given;
    const int row = get_global_id(0), image = get_global_id(1), columns = EXTENDED(search);
    global const uchar *source = (image ? right : left) + clamp(row - 2, 0, search.height - 1) * search.width;
    global uchar *target = extended + (size_t)(image * (search.height + 4) + row) * columns;
    const int shift = origin(search, image) - 2;
    const int start = clamp(-shift, 0, columns), end = clamp(search.width - shift, 0, columns);
    for (int x = 0; x < start; x++) target[x] = source[0];
    for (int x = start; x < end; x++) target[x] = source[x + shift];
    for (int x = end; x < columns; x++) target[x] = source[search.width - 1];
}

// The pixel of `extend`'s result that lies under a row's first feature.
INLINE global const uchar *extended_row(Search search, global const uchar *extended, int image, int y) {
    return extended + (size_t)(image * (search.height + 4) + y + 2) * EXTENDED(search) + 2;
}
